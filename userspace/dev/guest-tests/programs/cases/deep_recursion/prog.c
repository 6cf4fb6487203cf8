// SPDX-License-Identifier: GPL-2.0 OR MIT
// Exactly 900 recursive frames: beyond the usual depth limits and beyond an 8 KiB stack copy.
#include <time.h>
#define FN __attribute__((noipa))
static double now(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec + t.tv_nsec / 1e9;
}
FN void spin(void) { for (int i = 0; i < 2000000; i++) __asm__ volatile(""); }
FN void recurse(int n) {
    if (n > 1) recurse(n - 1);
    else spin();
}
int main(void) {
    for (double end = now() + 1; now() < end;) recurse(900);
    return 0;
}
