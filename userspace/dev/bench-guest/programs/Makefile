# SPDX-License-Identifier: GPL-2.0 OR MIT
# Builds the benchmarks' programs for $(ARCH) into $(OUT). scripts/bench runs this.

$(if $(OUT),,$(error name the output folder with OUT=))
COMMON := -O2 -fno-optimize-sibling-calls -pthread -D_GNU_SOURCE -Wall -Werror

# The builds, by what describes their frames. No assembler writes SFrame for s390x.
BUILDS := table frame-pointer $(if $(filter s390x,$(ARCH)),,sframe)
FLAGS_table := -fomit-frame-pointer
FLAGS_sframe := -fomit-frame-pointer -Wa,--gsframe
FLAGS_frame-pointer := $(if $(filter s390x,$(ARCH)),-mbackchain,-fno-omit-frame-pointer)

.DELETE_ON_ERROR:
.PHONY: all
all: $(OUT)/crowd $(foreach build,$(BUILDS),$(OUT)/calls-$(build) $(OUT)/chain-$(build) $(OUT)/hop-$(build))
ifeq ($(ARCH),x86_64)
all: $(addprefix $(OUT)/,goroutine nested.py sleepers $(foreach name,generated turns wander,$(name)-table $(name)-frame-pointer))
endif

# At a fixed address, so that a bare return address can be named.
$(OUT)/chain-%: chain.c bench.h steps.h Makefile
	$(CC) $(COMMON) $(FLAGS_$*) -no-pie -o $@ $<

define by_build
$$(OUT)/$1-%: $1.c bench.h steps.h Makefile
	$$(CC) $$(COMMON) $$(FLAGS_$$*) -o $$@ $$<
endef
$(foreach name,calls generated turns wander,$(eval $(call by_build,$(name))))

$(OUT)/hop-%: hop.c bench.h Makefile
	$(CC) $(COMMON) $(FLAGS_$*) -shared -fPIC -o $@ $<

$(OUT)/crowd $(OUT)/sleepers: $(OUT)/%: %.c bench.h Makefile
	$(CC) $(COMMON) -o $@ $<

$(OUT)/nested.py: nested.py
	cp $< $@

$(OUT)/goroutine: goroutine.go Makefile
	GOCACHE=$(OUT).go CGO_ENABLED=0 go build -o $@ $<
