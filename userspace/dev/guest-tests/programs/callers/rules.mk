# SPDX-License-Identifier: GPL-2.0 OR MIT

$(call with_sframe,callers/direct-sframe,callers/direct.c,-Xlinker --build-id=md5)

ifeq ($(ARCH),x86_64)
LIBBPF_EXAMPLE := ../../../../examples/libbpf
PROGRAMS += callers/stacks
$(OUT)/callers/stacks: $(wildcard $(LIBBPF_EXAMPLE)/* ../../../../rust_unwind/include/*)
	$(MAKE) -C $(LIBBPF_EXAMPLE) OUT=$(@D) && touch $@
endif
