# SPDX-License-Identifier: GPL-2.0 OR MIT
$(call with_sframe,ioctl/client_sframe,ioctl/client.c,)
$(call variant,ioctl/jit,../../../client/examples/jit.c,)

# The first C listing of the manual's page.
$(OUT)/ioctl/manual.c: ../../../../Documentation/reference/ioctl-abi.md
	mkdir -p $(@D) && sed -n '/^```c$$/,$${/^```$$/q;/^```/!p}' $< >$@
$(call variant,ioctl/manual,$(OUT)/ioctl/manual.c,)

# Its listing of an interpreter's steps.
$(OUT)/ioctl/manual-steps.h: ../../../../Documentation/reference/ioctl-abi.md
	mkdir -p $(@D) && sed -n '/^#define STEP/,/^};/p' $< >$@
$(OUT)/ioctl/toy_interpreter: $(OUT)/ioctl/manual-steps.h
$(OUT)/ioctl/toy_interpreter: FLAGS := -I$(OUT)/ioctl -fno-strict-aliasing
