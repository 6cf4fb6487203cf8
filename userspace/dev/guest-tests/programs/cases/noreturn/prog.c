// SPDX-License-Identifier: GPL-2.0 OR MIT
// A noreturn call is the caller's last instruction, so the return address is the first byte of decoy.
#include <time.h>
#include <unistd.h>
#define FN __attribute__((noipa))
static double now(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec + t.tv_nsec / 1e9;
}
FN void spin(void) { for (int i = 0; i < 2000000; i++) __asm__ volatile(""); }
void decoy(void);
FN _Noreturn void finish(void) {
    if (__builtin_return_address(0) != (void *)decoy) _exit(1); // the layout this case is about was lost
    for (double end = now() + 1; now() < end;) spin();
    _exit(0);
}
#ifdef __s390x__
#define FILL __asm__ volatile("nopr 0") // functions start at multiples of 8 whatever the flags say
#else
#define FILL
#endif
FN void caller(void) { volatile char pad[200]; pad[0] = 0; FILL; finish(); }
FN void decoy(void) { __asm__ volatile("nop"); }
FN void outer(void) { caller(); }
int main(void) { outer(); }
