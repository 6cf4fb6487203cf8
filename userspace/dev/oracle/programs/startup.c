// SPDX-License-Identifier: GPL-2.0 OR MIT

// Stepped from the first instruction, which is the dynamic linker's, to the last.
static volatile int sink;

__attribute__((constructor)) static void before(void)
{
	sink++;
}

__attribute__((destructor)) static void after(void)
{
	sink++;
}

int main(void)
{
	return sink != 1;
}
