# SPDX-License-Identifier: GPL-2.0 OR MIT
# Each case builds itself, in an empty folder.

PROGRAMS += $(patsubst %/build,%/prog,$(wildcard cases/*/build))

$(OUT)/cases/%/prog: $$(wildcard cases/$$*/*)
	rm -rf $(@D) && mkdir -p $(@D)
	cd $(@D) && sh '$(CURDIR)/cases/$*/build' '$(CURDIR)/cases/$*'
