# SPDX-License-Identifier: GPL-2.0 OR MIT

# Functions stay in order and touch, and are not split.
IN_ORDER := -fno-toplevel-reorder -falign-functions=1 -fno-reorder-functions \
	-fno-reorder-blocks-and-partition -fcf-protection=none
$(OUT)/frames/signals: FLAGS := $(IN_ORDER)
$(call variant,frames/signals-static,frames/signals.c,$(IN_ORDER) -static)
$(call variant,frames/signals-i386,frames/signals.c,$(IN_ORDER) -m32)
$(call variant,frames/signals-musl,frames/signals.c $(OUT)/musl.specs,$(IN_ORDER) -specs $(OUT)/musl.specs)

$(OUT)/musl.specs:
	sed 's|/usr/|$(GUEST_ROOT)&|g' $(GUEST_ROOT)/usr/lib/$(CPU)-linux-musl/musl-gcc.specs >$@

$(OUT)/frames/calls: FLAGS := -fno-builtin -z lazy
$(call variant,frames/calls-static,frames/calls.c,-static)
$(call variant,frames/calls-i386,frames/calls.c,-m32)
ONLY_X86_64 += frames/signals-i386 frames/calls-i386

$(call variant,frames/backtrace-static,frames/backtrace.c,-static)

$(OUT)/frames/shapes: FLAGS := -rdynamic
$(call with_sframe,frames/shapes-sframe,frames/shapes.c,-rdynamic)

ifeq ($(ARCH),s390x)
$(call with_sframe,frames/leaves-sframe,frames/leaves.c frames/leaves.s390x.S,,$(WITHOUT_CFI))
endif

ifeq ($(ARCH),x86_64)
$(call variant,frames/moved-lld,frames/moved.c,-fuse-ld=lld)
$(call variant,frames/moved-huge,frames/moved.c,-no-pie -z max-page-size=0x200000 -z common-page-size=0x200000)
$(call variant,frames/calls-thunks,frames/calls.c,-fno-builtin -fno-plt -mindirect-branch=thunk -mfunction-return=thunk)
endif

NOT_PROGRAMS += frames/member
$(foreach name,first second,$(call variant,frames/$(name).so,frames/member.c,-shared -nostdlib -DNAME=$(name) -e $(name)))

PROGRAMS += frames/go-chain frames/go-chain.edges frames/calls.edges frames/cgo
$(OUT)/%.edges: $(OUT)/% edges.awk
	$(TOOLS)objdump -dz --no-show-raw-insn $< | awk -f edges.awk >$@

$(OUT)/frames/cgo: $(wildcard frames/cgo/*)
	CGO_ENABLED=1 CC=$(CC) GOARCH=$(GOARCH) go build -C frames/cgo -buildvcs=false -buildmode=pie -ldflags='-s -w' -o $@
	touch $@

$(OUT)/frames/from_c.a: frames/from_c/library.go
	CGO_ENABLED=1 CC=$(CC) GOARCH=$(GOARCH) go build -buildvcs=false -buildmode=c-archive -o $@ $<
	touch $@
$(call variant,frames/from_c,frames/from_c/program.c $(OUT)/frames/from_c.a,)
$(OUT)/frames/from_c: LIBS := $(OUT)/frames/from_c.a
