// SPDX-License-Identifier: GPL-2.0 OR MIT
// Time is spent in the vDSO, which has no file on disk.
#include <time.h>
#define FN __attribute__((noipa))
FN void ticker(void) {
    struct timespec start, t;
    clock_gettime(CLOCK_MONOTONIC, &start);
    do clock_gettime(CLOCK_MONOTONIC, &t);
    while (t.tv_sec - start.tv_sec + (t.tv_nsec >= start.tv_nsec) < 2);
}
FN void outer(void) { ticker(); }
int main(void) { outer(); return 0; }
