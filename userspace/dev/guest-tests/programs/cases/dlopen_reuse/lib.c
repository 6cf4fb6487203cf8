// SPDX-License-Identifier: GPL-2.0 OR MIT
// Built twice with the same code layout but different names and frame sizes, so stale CFI is wrong.
#define FN __attribute__((noipa))
static FN void SPIN(void) { for (int i = 0; i < 2000000; i++) __asm__ volatile(""); }
FN void ENTRY(void) {
    volatile char pad[PAD];
    for (int i = 0; i < PAD; i++) pad[i] = 0;
    SPIN();
}
