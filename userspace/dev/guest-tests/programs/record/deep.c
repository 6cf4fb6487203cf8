// SPDX-License-Identifier: GPL-2.0 OR MIT

// deep N: works beneath N frames of recurse().
#include "work.h"

static FN void recurse(int frames)
{
	if (frames > 1) {
		recurse(frames - 1);
	} else {
		say_ready();
		work();
	}
}

int main(int argc, char **argv)
{
	recurse(atoi(argv[1]));
	return 0;
}
