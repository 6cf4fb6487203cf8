// SPDX-License-Identifier: GPL-2.0 OR MIT
// The hot leaf has no CFI and has saved registers, so the return address is not where the call left it.
#include <time.h>
#define FN __attribute__((noipa))
static double now(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec + t.tv_nsec / 1e9;
}
void asm_leaf(void);
FN void middle(void) { volatile char pad[200]; pad[0] = 0; asm_leaf(); }
FN void outer(void) { middle(); }
int main(void) {
    for (double end = now() + 1; now() < end;) outer();
    return 0;
}
