# SPDX-License-Identifier: GPL-2.0 OR MIT

# $(call goroutines,NAME,GO,FLAGS): stack/go/main.go, stripped, by the toolchain GO.
define goroutines
PROGRAMS += stack/goroutines/$(1)
$(OUT)/stack/goroutines/$(1): stack/go/main.go
	CGO_ENABLED=0 GOARCH=$(GOARCH) $(2) build -buildvcs=false $(3) -ldflags='-s -w' -o $$@ $$<
	touch $$@
endef
$(eval $(call goroutines,debian,go))
$(foreach go,$(if $(RUST_UNWIND_RUNTIMES),$(filter-out %.lock,$(wildcard $(RUST_UNWIND_RUNTIMES)/go-*))), \
	$(eval $(call goroutines,$(subst go-,,$(notdir $(go))),$(go)/bin/go)) \
	$(eval $(call goroutines,$(subst go-,,$(notdir $(go)))-pie,$(go)/bin/go,-buildmode=pie)))
$(call variant,stack/mutexes-musl,stack/mutexes.c $(OUT)/musl.specs,-specs $(OUT)/musl.specs)
$(call variant,stack/mutexes-stripped,stack/mutexes.c,-static,$(OBJCOPY) --strip-all $$@)
