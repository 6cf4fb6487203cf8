# SPDX-License-Identifier: GPL-2.0 OR MIT

PYTHON := $(notdir $(firstword $(wildcard /usr/include/python3.*)))
embedding = $(call variant,interpreters/$(1),interpreters/embedding.c,-isystem /usr/include/$(PYTHON) $(2),$(3))

NOT_PROGRAMS += interpreters/embedding interpreters/restarting
$(call variant,interpreters/lives,interpreters/restarting.c,-isystem /usr/include/$(PYTHON))
$(call embedding,shared)
$(call embedding,linked-in,-no-pie)
$(call embedding,stripped,-no-pie,$(OBJCOPY) --strip-all $$@)
$(OUT)/interpreters/shared $(OUT)/interpreters/lives: LIBS := -l$(PYTHON)
# Debian's archive lacks the code of SHA-2, which these never call.
$(OUT)/interpreters/linked-in $(OUT)/interpreters/stripped: LIBS := -l:lib$(PYTHON).a -lexpat -lz -lm \
	-Xlinker --unresolved-symbols=ignore-in-object-files
ONLY_X86_64 += interpreters/lives interpreters/shared interpreters/linked-in interpreters/stripped
