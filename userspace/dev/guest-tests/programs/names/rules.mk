# SPDX-License-Identifier: GPL-2.0 OR MIT

NOT_PROGRAMS += names/inlined
SPLIT = $(OBJCOPY) --only-keep-debug --compress-debug-sections $$@ $$@.debug && \
	$(OBJCOPY) --strip-all --add-gnu-debuglink=$$@.debug $$@
$(call variant,names/stripped,names/inlined.c,-g,$(SPLIT))
