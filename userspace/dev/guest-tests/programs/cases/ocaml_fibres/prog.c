// SPDX-License-Identifier: GPL-2.0 OR MIT
// The structures and the switches of OCaml 5: code on a fibre in the heap calls C on the thread's stack.
#include "work.h"

#define WORDS 4096

void enter_fibre(void **state, void *top), call_c(void **state, void (*function)(int), int argument);

// Its current fibre, its handler of exceptions and the SP of the thread's stack are words 5, 6 and 8.
__thread void **volatile domain;

FN void in_fibre(void)
{
	work_for(150);
	call_c(domain, work_for, 150);
}

int main(void)
{
	void **fibre = calloc(WORDS + 4, sizeof(void *)), **top = fibre + WORDS;

	domain = calloc(9, sizeof(void *));
	fibre[2] = top;
	domain[5] = fibre;
	domain[6] = top - 1;
	enter_fibre(domain, top);
	return 0;
}
