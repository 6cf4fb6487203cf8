# SPDX-License-Identifier: GPL-2.0 OR MIT

# s390x-sframe.awk leaves out a function with a large frame.
$(call with_sframe,record/mappings-sframe,record/mappings.c,$(if $(filter s390x,$(ARCH)),-DUNTOUCHED=64),$(WITHOUT_CFI))
$(call variant,record/huge_frame-bare,record/huge_frame.c,,$(WITHOUT_CFI))
NOT_PROGRAMS += record/huge_frame
