# SPDX-License-Identifier: GPL-2.0 OR MIT

chain = $(call variant,files/$(1),files/chain.c,$(2),$(3))

$(call chain,other,-DMIDDLE=other_middle -DPADDING=600)
$(call chain,static,-static)
$(call chain,static-pie,-static-pie)
$(call chain,no-pie,-no-pie -fno-pie)
$(call chain,i386,-m32)
$(call chain,lld,-fuse-ld=lld -B$(OUT)/linkers)
$(call chain,mold,-fuse-ld=mold -B$(OUT)/linkers)
$(call chain,no-eh-frame-hdr,-Xlinker --no-eh-frame-hdr)
$(call chain,debug-frame,-g -fno-asynchronous-unwind-tables -fno-unwind-tables)
$(call chain,stripped,,$(OBJCOPY) --strip-all $$@)
$(call chain,no-section-headers,,$(OBJCOPY) --strip-section-headers $$@)
$(call chain,scattered,-DSCATTERED -Xlinker --section-start=.far=0x400000 \
	-Xlinker --section-start=.farther=0x900000)
$(call with_sframe,files/only-sframe,files/chain.c,,$(WITHOUT_CFI))
ONLY_X86_64 += files/i386

# A cross compiler does not look in /usr/bin for these.
$(OUT)/files/lld $(OUT)/files/mold: | $(OUT)/linkers
$(OUT)/linkers:
	mkdir $@ && ln -s /usr/bin/ld.lld /usr/bin/ld.mold $@

NOT_PROGRAMS += files/plugin
$(call variant,files/small.so,files/plugin.c,-shared -fPIC -DENTRY=small -DPADDING=256)
$(call variant,files/large.so,files/plugin.c,-shared -fPIC -DENTRY=large -DPADDING=768)
