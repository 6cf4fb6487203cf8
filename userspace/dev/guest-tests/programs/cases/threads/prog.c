// SPDX-License-Identifier: GPL-2.0 OR MIT
// 16 threads on their own stacks, rooted in clone rather than main, running two chains that must not mix.
#include <pthread.h>
#include <time.h>
#define FN __attribute__((noipa))
static double now(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec + t.tv_nsec / 1e9;
}
FN void spin_even(void) { for (int i = 0; i < 2000000; i++) __asm__ volatile(""); }
FN void spin_odd(void) { for (int i = 0; i < 2000000; i++) __asm__ volatile(""); }
static pthread_barrier_t ready;
FN void even(void) { spin_even(); }
FN void inner(void) { volatile char pad[200]; pad[0] = 0; spin_odd(); }
FN void odd(void) { inner(); }
FN void *worker(void *id) {
    pthread_barrier_wait(&ready);
    for (double end = now() + 1; now() < end;) (long)id & 1 ? odd() : even();
    return 0;
}
int main(void) {
    pthread_t t[16];
    pthread_barrier_init(&ready, 0, 16);
    for (long i = 0; i < 16; i++) if (pthread_create(&t[i], 0, worker, (void *)i)) return 1;
    for (int i = 0; i < 16; i++) pthread_join(t[i], 0);
    return 0;
}
