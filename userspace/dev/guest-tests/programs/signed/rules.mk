# SPDX-License-Identifier: GPL-2.0 OR MIT
# arm64 programs that sign their return addresses, in a folder for each key.

# $(call signed,KEY,FLAGS)
signed = \
	$(call variant,signed/$(1)/chain,files/chain.c,$(2)) \
	$(call with_sframe,signed/$(1)/only-sframe,files/chain.c,$(2),$(WITHOUT_CFI)) \
	$(call variant,signed/$(1)/signals,frames/signals.c,$(2)) \
	$(call variant,signed/$(1)/shapes,frames/shapes.c frames/shapes.arm64.S,$(2) -rdynamic)

ifeq ($(ARCH),arm64)
$(call signed,a,-mbranch-protection=standard)
$(call signed,b,-mbranch-protection=pac-ret+leaf+b-key)
endif
