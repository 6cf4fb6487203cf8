// SPDX-License-Identifier: GPL-2.0 OR MIT
// Five frames of 64 KiB each: CFA offsets overflow 16 bits and the stack is 320 KiB deep.
#include <time.h>
#define FN __attribute__((noipa))
static double now(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec + t.tv_nsec / 1e9;
}
FN void spin(void) { for (int i = 0; i < 2000000; i++) __asm__ volatile(""); }
#define LEVEL(name, next) FN void name(void) { volatile char pad[65536]; pad[0] = pad[65535] = 0; next(); }
LEVEL(big5, spin)
LEVEL(big4, big5)
LEVEL(big3, big4)
LEVEL(big2, big3)
LEVEL(big1, big2)
int main(void) {
    for (double end = now() + 1; now() < end;) big1();
    return 0;
}
