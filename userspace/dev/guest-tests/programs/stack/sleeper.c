// SPDX-License-Identifier: GPL-2.0 OR MIT

// sleeper: sleeps for ever, in a system call that the kernel restarts after a stop.
// sleeper held: on s390x, a child does that, and is held at the vDSO's instruction for restarting.
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/time.h>
#include <sys/wait.h>

#include "work.h"

static FN void doze(void)
{
	CHECK(nanosleep(&(struct timespec){ .tv_sec = 1000000 }, NULL) == 0);
}

INLINE char *find_vdso(size_t *size)
{
	FILE *maps = fopen("/proc/self/maps", "r");
	char line[512], *start, *end;

	do
		CHECK(fgets(line, sizeof(line), maps));
	while (!strstr(line, "[vdso]"));
	CHECK(sscanf(line, "%p-%p", &start, &end) == 2);
	*size = end - start;
	return start;
}

// The child's timer interrupts its sleep. The restart then faults, as the vDSO may not be run.
INLINE void hold_child(void)
{
	size_t size;
	char *vdso = find_vdso(&size);
	pid_t child = fork();
	siginfo_t stop;

	if (child == 0) {
		CHECK(prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && ptrace(PTRACE_TRACEME, 0, 0, 0) == 0);
		CHECK(setitimer(ITIMER_REAL, &(struct itimerval){ { 0, 50000 }, { 0, 50000 } }, NULL) == 0);
		CHECK(mprotect(vdso, size, PROT_NONE) == 0);
		return;
	}
	while (wait(NULL) == child && ptrace(PTRACE_GETSIGINFO, child, 0, &stop) == 0 &&
	       stop.si_signo == SIGALRM)
		CHECK(ptrace(PTRACE_CONT, child, 0, 0) == 0);
	// The second word of the user area is the PSW's address.
	CHECK(ptrace(PTRACE_PEEKUSER, child, 8, 0) - (size_t)vdso < size);
	dprintf(1, "%d\n", child);
	_exit(getchar() != EOF);
}

int main(int argc, char **argv)
{
	if (argc > 1)
		hold_child();
	else
		say_ready();
	doze();
	return 0;
}
