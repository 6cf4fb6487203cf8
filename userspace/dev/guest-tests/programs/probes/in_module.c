// SPDX-License-Identifier: GPL-2.0 OR MIT

// What a module's BTF would say of a function that has the code of vfs_write.
struct position {
	long long offset_in_module;
};

long vfs_write(void *file, const char *text, unsigned long size_in_module, struct position *at)
{
	return size_in_module + at->offset_in_module;
}
