// SPDX-License-Identifier: GPL-2.0 OR MIT
// 200 fork+exec children of 5 ms each: they are gone before /proc/PID/maps can be read.
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>
#define FN __attribute__((noipa))
static double now(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec + t.tv_nsec / 1e9;
}
FN void spin(void) { for (int i = 0; i < 200000; i++) __asm__ volatile(""); }
FN void middle(void) { volatile char pad[200]; pad[0] = 0; spin(); }
FN void child(void) { for (double end = now() + 0.005; now() < end;) middle(); }
int main(int argc, char **argv) {
    if (argc > 1) return child(), 0;
    for (int i = 0, status; i < 200; i++) {
        pid_t pid = fork();
        if (pid == 0) execlp(argv[0], argv[0], "child", (char *)0), _exit(1);
        if (pid < 0 || waitpid(pid, &status, 0) < 0 || status) return 1;
    }
    return 0;
}
