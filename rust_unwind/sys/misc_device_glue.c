// SPDX-License-Identifier: GPL-2.0 OR MIT

#include <linux/fs.h>
#include <linux/miscdevice.h>
#include <linux/module.h>

#include "../glue.h"

static struct ru_device_ops ru_ops;

static int ru_open(struct inode *inode, struct file *file)
{
	return ru_ops.open(&file->private_data);
}

static long ru_ioctl(struct file *file, unsigned int command, unsigned long argument)
{
	return ru_ops.ioctl(file->private_data, command, argument);
}

static int ru_release(struct inode *inode, struct file *file)
{
	ru_ops.release(file->private_data);
	return 0;
}

static const struct file_operations ru_file_operations = {
	.owner = THIS_MODULE,
	.open = ru_open,
	.unlocked_ioctl = ru_ioctl,
	.compat_ioctl = compat_ptr_ioctl,
	.release = ru_release,
};

static struct miscdevice ru_device = {
	.minor = MISC_DYNAMIC_MINOR,
	.name = KBUILD_MODNAME,
	.fops = &ru_file_operations,
};

int ru_device_register(const struct ru_device_ops *ops)
{
	ru_ops = *ops;
	return misc_register(&ru_device);
}

void ru_device_deregister(void)
{
	misc_deregister(&ru_device);
}
