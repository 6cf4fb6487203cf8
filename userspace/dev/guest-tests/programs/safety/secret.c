// SPDX-License-Identifier: GPL-2.0 OR MIT

// secret UID [DESCRIPTOR]: a program to make setuid. It fails unless it runs as UID. It works for a
// while; or checks that the session it was left lets it do nothing privileged.
#include <errno.h>
#include <sys/ioctl.h>

#include "rust_unwind.h"
#include "work.h"

FN void secret(void)
{
	work_for(100);
}

int main(int argc, char **argv)
{
	struct rust_unwind_start start = { sizeof(start), .frequency = 99 };
	struct rust_unwind_thread thread = { sizeof(thread) };
	struct rust_unwind_watch watch = { sizeof(watch) };

	CHECK(geteuid() == atoi(argv[1]));
	if (argc == 2) {
		secret();
		return 0;
	}
	CHECK(ioctl(atoi(argv[2]), RUST_UNWIND_START, &start) < 0 && errno == EPERM);
	CHECK(ioctl(atoi(argv[2]), RUST_UNWIND_UNWIND_THREAD, &thread) < 0 && errno == EPERM);
	CHECK(ioctl(atoi(argv[2]), RUST_UNWIND_WATCH, &watch) < 0 && errno == EPERM);
	return 0;
}
