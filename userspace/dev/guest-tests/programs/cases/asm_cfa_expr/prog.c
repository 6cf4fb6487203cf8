// SPDX-License-Identifier: GPL-2.0 OR MIT
// asm_expr describes its CFA as *(SP+N)+M, a DWARF expression in the style of crypto libraries.
#include <time.h>
#define FN __attribute__((noipa))
static double now(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec + t.tv_nsec / 1e9;
}
FN void spin(void) { for (int i = 0; i < 2000000; i++) __asm__ volatile(""); }
void asm_expr(long bytes);
FN void outer(long bytes) { asm_expr(bytes); }
int main(void) {
    unsigned n = 0;
    for (double end = now() + 1; now() < end; n += 16) outer(n % 512);
    return 0;
}
