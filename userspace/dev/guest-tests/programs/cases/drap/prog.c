// SPDX-License-Identifier: GPL-2.0 OR MIT
// Stack realignment through DRAP: the CFA is loaded from [rbp-N] and saved registers are DWARF expressions.
#include <time.h>
#define FN __attribute__((noipa))
static double now(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec + t.tv_nsec / 1e9;
}
FN void spin(void) { for (int i = 0; i < 2000000; i++) __asm__ volatile(""); }
FN void use(char *a, char *b, long x) { spin(); }
FN void realigned(long n, long b, long c, long d, long e, long f, long g, long h) {
    _Alignas(128) char aligned[128];
    char vla[n];
    use(aligned, vla, g);
    __asm__ volatile("" :: "r"(h));
}
// The VLA varies the incoming alignment and makes this frame depend on a correctly restored rbp.
FN void outer(long n) { volatile char v[n]; v[0] = 0; realigned(n, 2, 3, 4, 5, 6, 7, 8); }
int main(void) {
    unsigned n = 0;
    for (double end = now() + 1; now() < end; n += 16) outer(1 + n % 512);
    return 0;
}
