# SPDX-License-Identifier: GPL-2.0 OR MIT

ifndef CONFIG_RUST
$(error rust_unwind needs a kernel with CONFIG_RUST, and this one has none)
endif

obj-m := rust_unwind.o
rust_unwind-y := rust_unwind/module.o rust_unwind/sys/glue.o
rust_unwind-y += $(patsubst %,rust_unwind/sys/%_glue.o,bpf caller cgroup cpu_timer file interrupt \
	misc_device mm perf poll probe sched task task_work tracepoint unload vma)
rust_unwind-$(CONFIG_X86_64) += rust_unwind/arch/x86_64/glue.o
rust_unwind-$(CONFIG_ARM64) += rust_unwind/arch/arm64/glue.o
rust_unwind-$(CONFIG_S390) += rust_unwind/arch/s390x/glue.o

# The kernel's macros include the header of a trace event again, by its name.
CFLAGS_rust_unwind/sys/bpf_glue.o := -I$(src)/rust_unwind/sys

glue := rust_unwind/glue_generated.rs
targets += $(glue)
export RUST_UNWIND_GLUE := $(abspath $(obj)/$(glue))

# The glue shares these with the kernel crate. Its other kernel types stay opaque.
shared_types := callback_head file mm_struct path pid_namespace task_struct vfsmount vm_area_struct \
	workqueue_struct

quiet_cmd_glue = BINDGEN $@
      cmd_glue = $(BINDGEN) $< -o $@ --use-core --ctypes-prefix kernel::ffi \
	$(foreach type,$(shared_types),--blocklist-type $(type) --raw-line 'use kernel::bindings::$(type);') \
	--with-derive-default --with-derive-custom ru_vma_snapshot=PartialEq \
	--no-prepend-enum-name --no-layout-tests --no-doc-comments --formatter none --rust-target 1.68

$(obj)/$(glue): $(src)/rust_unwind/glue.h FORCE
	$(call if_changed,glue)

$(obj)/rust_unwind/module.o: $(obj)/$(glue)
