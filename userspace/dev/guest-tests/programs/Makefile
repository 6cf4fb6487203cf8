# SPDX-License-Identifier: GPL-2.0 OR MIT
# Builds the guest tests' programs for $(ARCH) into $(OUT). scripts/test-guest runs this.
#
# FOLDER/NAME.c or .cc becomes $(OUT)/FOLDER/NAME, with NAME.S or NAME.$(ARCH).S if there is one,
# and nm's listing of it becomes NAME.symbols. A FOLDER/rules.mk may set a program's FLAGS or LIBS,
# and add to PROGRAMS, NOT_PROGRAMS or ONLY_X86_64.

$(if $(and $(OUT),$(ARCH),$(CPU)),,$(error run this through scripts/test-guest))
UAPI := ../../../../rust_unwind/uapi
TOOLS := $(CPU)-linux-gnu-
CC := $(TOOLS)gcc
CXX := $(TOOLS)g++
OBJCOPY := $(TOOLS)objcopy
COMMON := -O2 -fomit-frame-pointer -fno-optimize-sibling-calls -pthread -D_GNU_SOURCE \
	-Wall -Werror -I. -I$(UAPI)
SHARED := Makefile $(wildcard *.h *.awk $(UAPI)/*.h)
PROGRAMS := $(basename $(wildcard */*.c */*.cc))

.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
.SECONDEXPANSION:
.SUFFIXES:
.PHONY: all

SOURCES = $(filter %.c %.cc %.S,$^)
LINK = $(if $(filter %.cc,$^),$(CXX),$(CC)) $(COMMON) $(FLAGS) -o $@ $(SOURCES) $(LIBS)
COMPILE = mkdir -p $(@D) && $(LINK) && $(TOOLS)nm $@ >$@.symbols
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
WITHOUT_CFI = $(OBJCOPY) -R .eh_frame -R .eh_frame_hdr $$@

# $(call with_sframe,...): a variant with .sframe. A function that it cannot describe is left out.
ifeq ($(ARCH),s390x)
# The linker would rewrite a section of that name, in the wrong byte order.
LINK_WITH_SFRAME = for source in $(SOURCES); do \
		$(CC) $(COMMON) $(FLAGS) -fno-reorder-functions -S -o - $$source; \
	done | awk -f s390x-sframe.awk | $(CC) $(COMMON) $(FLAGS) -o $@ -x assembler - && \
	$(OBJCOPY) --rename-section .to_be_sframe=.sframe $@
with_sframe = $(call variant,$(1),$(2),$(3),$(4))$(eval $(OUT)/$(1): LINK = $$(LINK_WITH_SFRAME))
else
with_sframe = $(call variant,$(1),$(2),$(3) -Xassembler --gsframe -Xassembler -W,$(4))
endif

include $(wildcard */rules.mk)
NOT_PROGRAMS += $(if $(filter x86_64,$(ARCH)),,$(ONLY_X86_64))

all: $(addprefix $(OUT)/,$(filter-out $(NOT_PROGRAMS),$(PROGRAMS)))

$(OUT)/%: %.c $$(wildcard $$*.S $$*.$(ARCH).S) $$(call NEEDS,$$(dir $$*))
	$(COMPILE)

$(OUT)/%: %.cc $$(call NEEDS,$$(dir $$*))
	$(COMPILE)

# With -w, there are symbols but no .debug_frame.
$(addprefix $(OUT)/,$(foreach name,$(filter-out %.edges,$(PROGRAMS)),$(if $(findstring /go-,$(name)),$(name)))): $(OUT)/%: $$(dir $$*)go/main.go
	CGO_ENABLED=0 GOARCH=$(GOARCH) go build -buildvcs=false -ldflags=-w -o $@ $<
	touch $@
