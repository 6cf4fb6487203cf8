# SPDX-License-Identifier: GPL-2.0 OR MIT

DEBUG := -g -foptimize-sibling-calls
$(OUT)/probes/loops: FLAGS := -g
$(OUT)/probes/flow $(OUT)/probes/named $(OUT)/probes/values $(OUT)/probes/thrower: FLAGS := $(DEBUG)
$(OUT)/probes/flow: probes/exits.$(ARCH).S
$(call variant,probes/flow-O0,probes/flow.c probes/exits.$(ARCH).S,-g -O0)
$(call variant,probes/values-O0,probes/values.c,-gdwarf-4 -O0)

# As a distribution packages it. Its twin makes dwz move the types to the shared file.
SPLIT = cp $$@ $$@.twin && dwz -m $$@.shared -r $$@ $$@.twin && rm $$@.twin && \
	$(OBJCOPY) --only-keep-debug --compress-debug-sections $$@ $$@.debug && \
	$(OBJCOPY) --strip-all --add-gnu-debuglink=$$@.debug $$@
$(call variant,probes/values-split,probes/values.c,$(DEBUG),$(SPLIT))

# clang counts from the frame pointer, where gcc counts from the CFA.
$(call variant,probes/values-clang,probes/values.c,-g -O0 -Wno-unknown-attributes -fno-omit-frame-pointer)
$(OUT)/probes/values-clang: CC := clang --target=$(CPU)-linux-gnu

# Their returns and their switches use instructions that the kernel will not probe.
PROTECTION_x86_64 := -fcf-protection
PROTECTION_arm64 := -mbranch-protection=standard -march=armv8.3-a
$(call variant,probes/flow-protected,probes/flow.c probes/exits.$(ARCH).S,$(DEBUG) $(PROTECTION_$(ARCH)))

PROGRAMS += probes/go-growing $(if $(findstring -stock-,$(KERNEL)),,probes/$(notdir $(KERNEL)).btf)
$(OUT)/probes/%.btf: $(KERNEL)/vmlinux
	mkdir -p $(@D) && pahole --btf_encode_detached=$@ $<
