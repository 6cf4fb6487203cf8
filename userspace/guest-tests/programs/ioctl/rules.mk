# SPDX-License-Identifier: GPL-2.0 OR MIT
$(call variant,ioctl/client_sframe,ioctl/client.c,-Xassembler --gsframe)
$(call variant,ioctl/jit,../../client/examples/jit.c,)
