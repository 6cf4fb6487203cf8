// SPDX-License-Identifier: GPL-2.0 OR MIT

#define BREAKPOINT(callers, count) \
	__asm__ volatile("lgr %%r2, %0; lgr %%r3, %1; .short 1" ::"d"(callers), "d"(count) : "r2", "r3", "memory")

// stmg %r14, %r15, 112(%r15); lgr %r1, %r15; aghi %r15, -160; stg %r1, 0(%r15); basr %r14, %r2;
// lmg %r14, %r15, 272(%r15); br %r14
#define FRAMED_CODE                                                                         \
	(unsigned short[]){ 0xebef, 0xf070, 0x0024, 0xb904, 0x001f, 0xa7fb, 0xff60, 0xe310, \
			    0xf000, 0x0024, 0x0de2, 0xebef, 0xf110, 0x0004, 0x07fe }
// The same, with `mvghi 0(%r15), 0` for a back chain.
#define FRAMELESS_CODE                                                                      \
	(unsigned short[]){ 0xebef, 0xf070, 0x0024, 0xa7fb, 0xff60, 0xe548, 0xf000, 0x0000, \
			    0x0de2, 0xebef, 0xf110, 0x0004, 0x07fe }

// The functions of assembly.S that return.
#define ROUTINES pushes, realigns, keeps_link_in_f8, jumps_away, saves_in_floats, cfa_in_r7
