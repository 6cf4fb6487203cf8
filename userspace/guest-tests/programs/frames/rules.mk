# SPDX-License-Identifier: GPL-2.0 OR MIT

# Functions stay in order and touch, and are not split.
IN_ORDER := -fno-toplevel-reorder -falign-functions=1 -fno-reorder-functions \
	-fno-reorder-blocks-and-partition -fcf-protection=none
$(OUT)/frames/signals: FLAGS := $(IN_ORDER)
$(call variant,frames/signals-i386,frames/signals.c,$(IN_ORDER) -m32)
$(call variant,frames/signals-musl,frames/signals.c,$(IN_ORDER))
$(OUT)/frames/signals-musl: CC := musl-gcc

$(OUT)/frames/calls: FLAGS := -fno-builtin -z lazy
$(call variant,frames/calls-i386,frames/calls.c,-m32)

$(OUT)/frames/shapes: FLAGS := -rdynamic
# The assembler leaves out of .sframe, with a warning, each function that it cannot describe.
$(call variant,frames/shapes-sframe,frames/shapes.c,-rdynamic -Xassembler --gsframe -Xassembler -W)

# With -w, there are symbols but no .debug_frame.
PROGRAMS += frames/go-chain
$(OUT)/frames/go-chain: frames/go/main.go
	CGO_ENABLED=0 go build -buildvcs=false -ldflags=-w -o $@ $<
	touch $@
