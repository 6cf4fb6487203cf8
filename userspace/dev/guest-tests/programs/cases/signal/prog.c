// SPDX-License-Identifier: GPL-2.0 OR MIT
// Time is spent in an asynchronous signal handler: the chain continues through the interrupted function.
#include <signal.h>
#include <sys/time.h>
#include <time.h>
#define FN __attribute__((noipa))
static double now(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec + t.tv_nsec / 1e9;
}
FN void spin(void) { for (int i = 0; i < 2000000; i++) __asm__ volatile(""); }
static volatile sig_atomic_t waiting;
FN void handler(int sig) {
    if (!waiting) return; // only work when it is victim that was interrupted
    for (double end = now() + 1; now() < end;) spin();
    waiting = 0;
}
FN void victim(void) { volatile char pad[300]; for (waiting = 1; waiting;) pad[0] = 0; }
FN void outer(void) { victim(); }
int main(void) {
    signal(SIGALRM, handler);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 20000}, {0, 20000}}, 0);
    outer();
    return 0;
}
