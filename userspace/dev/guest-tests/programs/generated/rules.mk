# SPDX-License-Identifier: GPL-2.0 OR MIT

$(OUT)/generated/reusing: LIBS := -lgcc_s
$(call variant,generated/reusing-static,generated/reusing.c,-static)
ONLY_X86_64 += generated/reusing generated/reusing-static
