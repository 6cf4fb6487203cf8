// SPDX-License-Identifier: GPL-2.0 OR MIT

#include <linux/fs.h>
#include <linux/hugetlb.h>
#include <linux/magic.h>
#include <linux/mm.h>
#include <linux/pagemap.h>

#include "../glue.h"

struct ru_file_identity ru_file_identity(struct file *file)
{
	struct inode *inode = file_inode(file);
	struct timespec64 changed = inode_get_ctime(inode);

	return (struct ru_file_identity){
		.device = inode->i_sb->s_dev,
		.inode = inode->i_ino,
		.generation = inode->i_generation,
		.size = i_size_read(inode),
		.changed_ns = timespec64_to_ns(&changed),
	};
}

struct ru_file_kind ru_file_kind(struct file *file)
{
	struct inode *inode = file_inode(file);

	return (struct ru_file_kind){
		.is_regular = S_ISREG(inode->i_mode),
		.is_secretmem = inode->i_sb->s_magic == SECRETMEM_MAGIC,
		.is_inaccessible = mapping_inaccessible(file->f_mapping),
		.is_fuse = inode->i_sb->s_magic == FUSE_SUPER_MAGIC,
		.is_hugetlb = is_file_hugepages(file),
		.has_links = READ_ONCE(inode->i_nlink),
		.is_roots = uid_eq(inode->i_uid, GLOBAL_ROOT_UID),
	};
}

bool ru_file_is_unlinked_and_read_only(struct file *file)
{
	return d_unlinked(file->f_path.dentry) && !(file->f_mode & (FMODE_WRITE | FMODE_BACKING));
}

void ru_file_get_paths(struct file *file, struct path *real, struct path *shown)
{
	*real = file->f_path;
	*shown = *file_user_path(file);
	path_get(real);
	path_get(shown);
}

struct vfsmount *ru_file_mount(struct file *file)
{
	return file_user_path(file)->mnt;
}

struct address_space *ru_file_mapping(struct file *file)
{
	return file->f_mapping;
}

bool ru_file_read_cached(struct file *file, u64 offset, void *to, unsigned int size)
{
	struct address_space *mapping = file->f_mapping;
	struct folio *folio;
	bool is_readable;

	/* A large folio may reach past the last page of its file. */
	if ((offset & PAGE_MASK) >= i_size_read(mapping->host))
		return false;
	folio = filemap_get_folio(mapping, offset >> PAGE_SHIFT);
	if (IS_ERR(folio))
		return false;
	is_readable = folio_test_uptodate(folio) && !folio_contain_hwpoisoned_page(folio);
	if (is_readable)
		memcpy_from_folio(to, folio, offset_in_folio(folio, offset), size);
	folio_put(folio);
	return is_readable;
}

struct address_space *ru_path_mapping(const struct path *path)
{
	return d_inode(path->dentry)->i_mapping;
}

u64 ru_path_changed_ns(const struct path *path)
{
	struct timespec64 changed = inode_get_ctime(d_inode(path->dentry));

	return timespec64_to_ns(&changed);
}

bool ru_path_is_fuse(const struct path *path)
{
	return d_inode(path->dentry)->i_sb->s_magic == FUSE_SUPER_MAGIC;
}

int ru_path_permission(const struct path *path)
{
	return inode_permission(&nop_mnt_idmap, d_inode(path->dentry), MAY_OPEN);
}

struct file *ru_path_open(const struct path *path)
{
	/* O_NONBLOCK: do not wait for the holder of a lease. */
	return dentry_open(path, O_RDONLY | O_LARGEFILE | O_NONBLOCK, current_cred());
}

bool ru_rmap_trylock(struct address_space *mapping)
{
	return i_mmap_trylock_read(mapping);
}

void ru_rmap_unlock(struct address_space *mapping)
{
	i_mmap_unlock_read(mapping);
}

struct vm_area_struct *ru_rmap_next(struct address_space *mapping, struct vm_area_struct *vma)
{
	struct rb_node *node = vma ? rb_next(&vma->shared.rb) : rb_first_cached(&mapping->i_mmap);

	return rb_entry_safe(node, struct vm_area_struct, shared.rb);
}
