# SPDX-License-Identifier: GPL-2.0 OR MIT
# Each case builds itself, in an empty folder, with $CC and for $ARCH.

STATIC_CASES := big_frames deep_recursion fork_exec plain plt_qsort signal threads vdso
PROGRAMS += $(patsubst %/build,%/prog,$(wildcard cases/*/build)) $(STATIC_CASES:%=static-cases/%/prog)
ONLY_X86_64 += $(patsubst %,cases/%/prog,i386 jitdump ocaml_fibres python_trampolines)

BUILD_CASE = rm -rf $(@D) && mkdir -p $(@D) && cd $(@D) && \
	CC='$(CC) $(1)' sh '$(CURDIR)/cases/$*/build' '$(CURDIR)/cases/$*'

$(OUT)/cases/%/prog: $$(wildcard cases/$$*/*)
	$(call BUILD_CASE)

$(OUT)/static-cases/%/prog: $$(wildcard cases/$$*/*)
	$(call BUILD_CASE,-static)
