# SPDX-License-Identifier: GPL-2.0 OR MIT
# It takes clang, bpftool and libbpf's development files.

OUT ?= ../../build/examples
INCLUDES := -I. -I../../rust_unwind/include -I$(OUT)
CFLAGS ?= -O2 -Wall -Werror

.DELETE_ON_ERROR:

$(OUT)/stacks: stacks.c stacks.h $(OUT)/stacks.skel.h
	$(CC) $(CFLAGS) $(INCLUDES) -o $@ $< -lbpf

$(OUT)/%.skel.h: $(OUT)/%.bpf.o
	bpftool gen skeleton $< >$@

$(OUT)/%.bpf.o: %.bpf.c stacks.h ../../rust_unwind/include/rust_unwind_stack.h
	mkdir -p $(@D)
	clang --target=bpf -g -O2 -Wall -Werror $(INCLUDES) -idirafter /usr/include/$(shell $(CC) -print-multiarch) -c -o $@ $<
