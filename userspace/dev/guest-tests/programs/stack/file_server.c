// SPDX-License-Identifier: GPL-2.0 OR MIT

// file_server FILE FOLDER [OWNER]: mounts on FOLDER a FUSE file system in which every name is FILE,
// for root or for the user and group OWNER. Stopping this process makes that file system hang.
#include <errno.h>
#include <fcntl.h>
#include <linux/fuse.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/uio.h>

#include "work.h"

#define FILE_NODE 2
#define VALID_SECONDS 3600

static int device, file;
static char data[1 << 20];
static struct {
	struct fuse_in_header header;
	struct fuse_read_in read;
	char rest[1 << 16];
} request;

static void reply(int error, void *body, size_t size)
{
	struct fuse_out_header header = { sizeof(header) + size, -error, request.header.unique };
	struct iovec parts[] = { { &header, sizeof(header) }, { body, size } };

	CHECK(writev(device, parts, 2) > 0 || errno == ENOENT);
}

#define REPLY(type, ...) reply(0, &(struct type){ __VA_ARGS__ }, sizeof(struct type))

static struct fuse_attr attributes(uint64_t node)
{
	return (struct fuse_attr){ .ino = node,
				   .size = lseek(file, 0, SEEK_END),
				   .mode = 0755 | (node == FILE_NODE ? S_IFREG : S_IFDIR),
				   .nlink = 1 };
}

static void serve(void)
{
	switch (request.header.opcode) {
	case FUSE_INIT:
		return REPLY(fuse_init_out, FUSE_KERNEL_VERSION, FUSE_KERNEL_MINOR_VERSION);
	case FUSE_LOOKUP:
		return REPLY(fuse_entry_out, .nodeid = FILE_NODE, .entry_valid = VALID_SECONDS,
			     .attr_valid = VALID_SECONDS, .attr = attributes(FILE_NODE));
	case FUSE_GETATTR:
		return REPLY(fuse_attr_out, VALID_SECONDS, .attr = attributes(request.header.nodeid));
	case FUSE_OPEN:
		return REPLY(fuse_open_out, .open_flags = FOPEN_KEEP_CACHE);
	case FUSE_READ:
		return reply(0, data, pread(file, data, request.read.size, request.read.offset));
	case FUSE_FORGET:
	case FUSE_BATCH_FORGET:
		return;
	default:
		return reply(ENOSYS, NULL, 0);
	}
}

int main(int argc, char **argv)
{
	char options[80], *owner = argc > 3 ? argv[3] : "0";

	CHECK((file = open(argv[1], O_RDONLY)) >= 0 && (device = open("/dev/fuse", O_RDWR)) >= 0);
	sprintf(options, "fd=%d,rootmode=40000,user_id=%.9s,group_id=%.9s", device, owner, owner);
	CHECK(mount("file_server", argv[2], "fuse", MS_RDONLY, options) == 0);
	say_ready();
	while (read(device, &request, sizeof(request)) > 0)
		serve();
	return 0;
}
