// SPDX-License-Identifier: GPL-2.0 OR MIT
// libb.so is loaded at the address liba.so just left: same code addresses, other names and frame sizes.
#include <dlfcn.h>
#include <stdio.h>
#include <time.h>
#define FN __attribute__((noipa))
static double now(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec + t.tv_nsec / 1e9;
}
typedef void (*entry)(void);
FN void phase_a(entry f) { f(); }
FN void phase_b(entry f) { f(); }
int main(void) {
    void *lib = dlopen("liba.so", RTLD_NOW);
    if (!lib) return puts(dlerror()), 1;
    entry a = (entry)dlsym(lib, "a_entry");
    for (double end = now() + 0.5; now() < end;) phase_a(a);
    dlclose(lib);
    if (!(lib = dlopen("libb.so", RTLD_NOW))) return puts(dlerror()), 1;
    entry b = (entry)dlsym(lib, "b_entry");
    if (a != b) return puts("the address was not reused"), 1;
    for (double end = now() + 0.5; now() < end;) phase_b(b);
    return 0;
}
