// SPDX-License-Identifier: GPL-2.0 OR MIT
// 32-bit process: ELF32, 4-byte stack slots and other DWARF register numbers.
#include <time.h>
#define FN __attribute__((noipa))
static double now(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec + t.tv_nsec / 1e9;
}
FN void spin(void) { for (int i = 0; i < 2000000; i++) __asm__ volatile(""); }
FN void middle(void) { volatile char pad[200]; pad[0] = 0; spin(); }
FN void outer(void) { middle(); }
int main(void) {
    for (double end = now() + 1; now() < end;) outer();
    return 0;
}
