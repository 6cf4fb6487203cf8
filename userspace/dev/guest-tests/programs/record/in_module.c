// SPDX-License-Identifier: GPL-2.0 OR MIT

// Spends its time in the module, by having it walk its stack.
#include <fcntl.h>
#include <stdint.h>
#include <sys/ioctl.h>

#include "rust_unwind.h"
#include "work.h"

int main(void)
{
	struct rust_unwind_frame frames[4];
	struct rust_unwind_self self = { .size = sizeof(self), .frames = (uintptr_t)frames, .capacity = 4 };
	int device = open(RUST_UNWIND_DEVICE, O_RDONLY);

	CHECK(device >= 0);
	while (!told())
		for (int i = 0; i < 100; i++)
			CHECK(ioctl(device, RUST_UNWIND_UNWIND_SELF, &self) == 0);
	return 0;
}
