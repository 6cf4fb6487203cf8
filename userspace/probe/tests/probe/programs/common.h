// SPDX-License-Identifier: GPL-2.0 OR MIT

// APART keeps callers from learning anything about a function. KEPT only keeps it from being inlined.
#ifdef __clang__
#define APART __attribute__((noinline))
#else
#define APART __attribute__((noipa))
#endif
#define KEPT __attribute__((noinline))

// With TRACE, a program prints each call with its argument.
#ifdef TRACE
#include <stdio.h>
#define CALLED(argument) printf("%s %ld\n", __func__, (long)(argument))
#else
#define CALLED(argument)
#endif

static volatile long sink;
