// SPDX-License-Identifier: GPL-2.0 OR MIT

// Waits for its input to end. The test overwrites each PLACE... in the file with a hostile name.
#include "work.h"

FN void PLACE_OF_A_HOSTILE_NAME_end(void)
{
	_exit(0);
}

FN void PLACE_OF_A_HOSTILE_NAME_wait(const char *PLACE_OF_A_HOSTILE_NAME_path)
{
	char byte;

	say_ready();
	CHECK(read(0, &byte, 1) == 0);
	PLACE_OF_A_HOSTILE_NAME_end();
}

int main(int argc, char **argv)
{
	PLACE_OF_A_HOSTILE_NAME_wait(argv[0]);
	return 1;
}
