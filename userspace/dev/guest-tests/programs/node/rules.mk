# SPDX-License-Identifier: GPL-2.0 OR MIT

$(call variant,node/addon.node,../../../runtimes/tests/programs/node/addon.c,-shared -fPIC)
