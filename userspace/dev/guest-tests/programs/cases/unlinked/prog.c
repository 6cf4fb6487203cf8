// SPDX-License-Identifier: GPL-2.0 OR MIT
// The binary deletes itself before working, so its path is useless (rebuild before every run).
#include <stdio.h>
#include <time.h>
#include <unistd.h>
#define FN __attribute__((noipa))
static double now(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec + t.tv_nsec / 1e9;
}
FN void spin(void) { for (int i = 0; i < 2000000; i++) __asm__ volatile(""); }
FN void middle(void) { volatile char pad[200]; pad[0] = 0; spin(); }
FN void outer(void) { middle(); }
int main(int argc, char **argv) {
    if (unlink(argv[0])) return perror("unlink"), 1;
    for (double end = now() + 1; now() < end;) outer();
    return 0;
}
