# SPDX-License-Identifier: GPL-2.0 OR MIT
# Builds the guest tests' programs into $(OUT). scripts/test-guest runs this.
#
# FOLDER/NAME.c or .cc becomes $(OUT)/FOLDER/NAME, with FOLDER/NAME.S if there is one.
# A FOLDER/rules.mk may set a program's CC, FLAGS or LIBS, and add to PROGRAMS or NOT_PROGRAMS.

$(if $(OUT),,$(error name the output folder with OUT=))
UAPI := ../../../rust_unwind/uapi
CC := gcc
CXX := g++
COMMON := -O2 -fomit-frame-pointer -fno-optimize-sibling-calls -pthread -D_GNU_SOURCE \
	-Wall -Werror -I. -I$(UAPI)
SHARED := Makefile $(wildcard *.h $(UAPI)/*.h)
PROGRAMS := $(basename $(wildcard */*.c */*.cc))

.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
.SECONDEXPANSION:
.SUFFIXES:
.PHONY: all

COMPILE = mkdir -p $(@D) && $(if $(filter %.cc,$^),$(CXX),$(CC)) $(COMMON) $(FLAGS) \
	-o $@ $(filter %.c %.cc %.S,$^) $(LIBS)
NEEDS = $(SHARED) $(wildcard $(1)*.h $(1)rules.mk)

# $(call variant,FOLDER/NAME,SOURCES,FLAGS[,COMMAND]): one more program. COMMAND then edits $$@.
variant = $(eval $(call variant_rule,$(1),$(2),$(3),$(4)))
define variant_rule
PROGRAMS += $(1)
$(OUT)/$(1): FLAGS := $(3)
$(OUT)/$(1): $(2) $(call NEEDS,$(dir $(1)))
	$$(COMPILE)
	$(4)
endef

include $(wildcard */rules.mk)

all: $(addprefix $(OUT)/,$(filter-out $(NOT_PROGRAMS),$(PROGRAMS)))

$(OUT)/%: %.c $$(wildcard $$*.S) $$(call NEEDS,$$(dir $$*))
	$(COMPILE)

$(OUT)/%: %.cc $$(call NEEDS,$$(dir $$*))
	$(COMPILE)
