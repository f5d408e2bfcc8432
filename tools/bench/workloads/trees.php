<?php
// Builds trees of arrays, and strings.

function make(int $depth): array {
    return $depth ? ['left' => make($depth - 1), 'right' => make($depth - 1), 'name' => "node $depth"] : [];
}

function count_nodes(array $tree): int {
    return $tree ? 1 + count_nodes($tree['left']) + count_nodes($tree['right']) : 1;
}

$kept = make(16);
$total = 0;
for ($round = 0; $round < 200; $round++) {
    $total += count_nodes(make(12)) + count_nodes(json_decode(json_encode(make(9)), true));
    $total += count(explode(' ', implode(' ', array_map(fn($number) => "word$number", range(1, 3000)))));
}
echo $total + count_nodes($kept), "\n";
