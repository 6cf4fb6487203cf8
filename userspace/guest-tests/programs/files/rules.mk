# SPDX-License-Identifier: GPL-2.0 OR MIT

chain = $(call variant,files/$(1),files/chain.c,$(2),$(3))
# The symbols are kept beside the program, as the truth about its unnamed frames.
without = nm $$@ >$$@.symbols && objcopy $(1) $$@

$(call chain,other,-DMIDDLE=other_middle -DPADDING=600)
$(call chain,static,-static)
$(call chain,static-pie,-static-pie)
$(call chain,no-pie,-no-pie -fno-pie)
$(call chain,i386,-m32)
$(call chain,lld,-fuse-ld=lld)
$(call chain,mold,-fuse-ld=mold)
$(call chain,no-eh-frame-hdr,-Xlinker --no-eh-frame-hdr)
$(call chain,debug-frame,-g -fno-asynchronous-unwind-tables)
$(call chain,stripped,,$(call without,--strip-all))
$(call chain,no-section-headers,,$(call without,--strip-section-headers))
$(call chain,only-sframe,-Xassembler --gsframe,objcopy -R .eh_frame -R .eh_frame_hdr $$@)
$(call chain,scattered,-DSCATTERED -Xlinker --section-start=.far=0x400000 \
	-Xlinker --section-start=.farther=0x900000)

NOT_PROGRAMS += files/plugin
$(call variant,files/small.so,files/plugin.c,-shared -fPIC -DENTRY=small -DPADDING=256)
$(call variant,files/large.so,files/plugin.c,-shared -fPIC -DENTRY=large -DPADDING=768)
