// SPDX-License-Identifier: GPL-2.0 OR MIT
// Calls a function of 137 KiB or more whose CFI rows start at offsets above 127, 32767 and 65535.
#include <time.h>
#define FN __attribute__((noipa))
static double now(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec + t.tv_nsec / 1e9;
}
FN void spin(void) { for (int i = 0; i < 500000; i++) __asm__ volatile(""); }
void longfn(void);
FN void outer(void) { longfn(); }
int main(void) {
    for (double end = now() + 1; now() < end;) outer();
    return 0;
}
