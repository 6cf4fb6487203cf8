# SPDX-License-Identifier: GPL-2.0 OR MIT

NOT_PROGRAMS += stress/library
$(call with_sframe,stress/library.so,stress/library.c,-shared -fPIC)
