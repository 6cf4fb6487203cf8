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
	mkdir -p $(@D) && pahole --lang_exclude=rust --btf_encode_detached=$@ $<

$(OUT)/probes/timed: FLAGS := $(DEBUG)
# The header is the same for every architecture.
SDT := -idirafter /usr/include/x86_64-linux-gnu
$(OUT)/probes/marked: FLAGS := $(SDT)
$(call variant,probes/marked-O0,probes/marked.c,$(SDT) -O0)

$(call variant,probes/leaks-static,probes/leaks.c,-static)
$(call variant,probes/leaks-musl,probes/leaks.c $(OUT)/musl.specs,-specs $(OUT)/musl.specs)
$(call variant,probes/leaks-new,probes/leaks.c,-x c++)
$(OUT)/probes/leaks-new: CC := $(CXX)

NOT_PROGRAMS += probes/in_module
PROGRAMS += $(if $(findstring -stock-,$(KERNEL)),,probes/$(notdir $(KERNEL)).module.btf)
$(OUT)/probes/%.module.btf: probes/in_module.c $(OUT)/probes/%.btf
	$(CC) -g -c -o $@.o $< && pahole --btf_base $(word 2,$^) --btf_encode_detached=$@ $@.o
