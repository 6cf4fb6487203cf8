// SPDX-License-Identifier: GPL-2.0 OR MIT

// in_kernel FILE: reads FILE from its start, over and over.
#include <fcntl.h>

#include "work.h"

static char buffer[1 << 20];

static FN void reader(int file)
{
	while (!told())
		CHECK(pread(file, buffer, sizeof(buffer), 0) >= 0);
}

int main(int argc, char **argv)
{
	reader(open(argv[1], O_RDONLY));
	return 0;
}
