# SPDX-License-Identifier: GPL-2.0 OR MIT

$(call with_sframe,callers/direct-sframe,callers/direct.c,-Xlinker --build-id=md5)

NOT_PROGRAMS += callers/kinds.bpf
ONLY_X86_64 += callers/kinds

ifeq ($(ARCH),x86_64)
LIBBPF_EXAMPLE := ../../../../examples/libbpf
PROGRAMS += callers/stacks
$(OUT)/callers/stacks: $(wildcard $(LIBBPF_EXAMPLE)/* ../../../../rust_unwind/include/*)
	$(MAKE) -C $(LIBBPF_EXAMPLE) OUT=$(@D) && touch $@

# The example's rules make a skeleton of any program that is on their path.
$(OUT)/callers/kinds: FLAGS := -I$(OUT)/callers
$(OUT)/callers/kinds: LIBS := -lbpf
$(OUT)/callers/kinds: $(OUT)/callers/kinds.skel.h
$(OUT)/callers/kinds.skel.h: callers/kinds.bpf.c $(wildcard ../../../../rust_unwind/include/*)
	$(MAKE) -C $(LIBBPF_EXAMPLE) OUT=$(@D) VPATH=$(CURDIR)/callers $@
endif
