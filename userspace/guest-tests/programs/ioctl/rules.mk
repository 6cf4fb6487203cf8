# SPDX-License-Identifier: GPL-2.0 OR MIT
$(call with_sframe,ioctl/client_sframe,ioctl/client.c,)
$(call variant,ioctl/jit,../../client/examples/jit.c,)
