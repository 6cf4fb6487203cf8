// SPDX-License-Identifier: GPL-2.0 OR MIT
// Time is spent in PLT stubs (CFA expression on rip), in libc's recursive qsort and in its callback.
#include <stdlib.h>
#include <time.h>
#define FN __attribute__((noipa))
static inline __attribute__((always_inline)) double now(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec + t.tv_nsec / 1e9;
}
FN int compare(const void *a, const void *b) { return abs(*(const int *)a) - abs(*(const int *)b); }
FN void sorter(void) {
    static int v[256];
    unsigned seed = 1;
    for (double end = now() + 1; now() < end;)
        for (int round = 0; round < 50; round++) {
            for (int i = 0; i < 256; i++) v[i] = (short)((seed = seed * 69069 + 1) >> 16);
            qsort(v, 256, sizeof *v, compare);
        }
}
FN void outer(void) { sorter(); }
int main(void) { outer(); return 0; }
