// SPDX-License-Identifier: GPL-2.0 OR MIT

// Makes system calls with known arguments.
#include <fcntl.h>
#include <sched.h>
#include <sys/syscall.h>

#include "work.h"

static FN void open_missing(void)
{
	char path[] = "/no/such/file";

	CHECK(open(path, O_RDONLY | O_NOCTTY) < 0);
	CHECK(syscall(SYS_openat, AT_FDCWD, 8, O_RDONLY | O_NOCTTY, 0) < 0);
}

static FN void set_priority(void)
{
	// No priority is this high, so it changes nothing.
	CHECK(sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){ 1234 }) < 0);
}

static FN void write_often(void)
{
	int null = open("/dev/null", O_WRONLY);
	char text[] = "0123456789";

	for (int i = 1; i <= 10; i++)
		CHECK(write(null, text, i) == i);
}

int main(void)
{
	open_missing();
	set_priority();
	write_often();
	return 0;
}
