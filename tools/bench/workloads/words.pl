# Splits lines into words, and keeps an index of them.
use strict;
use warnings;

my (%places, $total);
for my $line (1 .. 150_000) {
    my $text = join ' ', map { 'w' . ($line * $_ * 7919) % 60_013 } 1 .. 8;
    push @{ $places{$_} }, "$line:" . length $text for split / /, $text;
    delete $places{ 'w' . $line % 60_013 };
}
$total += @{ $places{$_} } for sort keys %places;
print "$total\n";
