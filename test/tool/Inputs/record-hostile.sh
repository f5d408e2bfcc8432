#!/usr/bin/env bash
# Records, in the folder `hostile`, a program whose function, file and argument have awkward names.
set -euo pipefail
awkward=$'a;b\n"c" </script><img src=x onerror=alert(1)> #\xff'
source=$'<b>\n\xfe.c'
cat > "$source" << 'END'
#include <stdlib.h>
void *placeholder(void) { return malloc(54321); }
int main(void) { free(placeholder()); }
END
gcc -c "$source" -o hostile.o
objcopy --redefine-sym "placeholder=$awkward" hostile.o
gcc hostile.o -o "$source.program"
memprof run -q -o hostile -- "./$source.program" "$awkward"
