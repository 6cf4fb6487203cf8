# SPDX-License-Identifier: GPL-2.0 OR MIT

ARCH ?= x86_64
ARCHES := $(if $(filter all,$(ARCH)),x86_64 arm64 s390x,$(ARCH))
# The whole suite takes too long in the two slower guests to run in all three for each change.
TESTS_OF_AN_ARCHITECTURE := backtrace:: busy_mappings::the_stack ioctl:: go_stacks:: mutexes:: wait_reasons:: a_pmu_s_events a_tracepoint_of_the in_place:: leaves:: pointer_bits:: probes:: signal_frames:: uprobes:: \
	callers::examples callers::serving on_the_way_out restarted_system_call back_chain each_probed_stack all_text_of call_edges::go $(addprefix statically_linked::,plain signal vdso) \
	$(addprefix stack_cases::,plain deep_recursion big_frames signal vdso threads plt_qsort fork_exec)

.NOTPARALLEL:
.PHONY: help module install install-module install-dkms install-tool uninstall deb test-install test-versions test-runtimes
.PHONY: demo test kernels guest-builds lint test-host test-guest test-guest-arm64 test-guest-s390x test-oracle test-viewers oracle bench stress format uapi clean
.DEFAULT_GOAL := $(if $(KDIR),module,help)

help:
	@echo 'make demo       profile python3 in a guest, and write build/demo/flamegraph.svg'
	@echo 'make install    install the module for the running kernel, and runwind; see also'
	@echo '                install-dkms, install-module, install-tool and uninstall'
	@echo 'make deb        build Debian packages, into build/deb/'
	@echo 'make test       lint, test-host, test-guest and test-oracle'
	@echo '                ARCH=arm64, s390x or all picks the guests'
	@echo 'make oracle     check the unwinder at each of a million instructions and more'
	@echo 'make test-viewers  open outputs in Chromium and the Firefox Profiler, which it installs'
	@echo 'make test-install  install in each way and for each layout of headers, and record a program'
	@echo 'make test-versions  build and boot each series from Linux 6.18 to 7.3, and PREEMPT_RT'
	@echo 'make test-runtimes  check the frames of each version of Python, Ruby, PHP, Node, Java and Go, from conda-forge'
	@echo 'make bench      measure speed and memory beside their peers, into build/bench.json'
	@echo 'make stress     races, failures and fuzzing, under KASAN and lockdep; SEED=N varies them'
	@echo '                FUZZ_SECONDS=N is the time of each fuzzer'
	@echo 'make KDIR=TREE  build only build/module/rust_unwind.ko, for that kernel'
	@echo 'make format     format all code'
	@echo 'make uapi       regenerate the Rust form of the uapi header'
	@echo 'make clean      remove build/ (the cache stays)'

module:
	@scripts/build-module '$(or $(KDIR),$(error name a kernel build tree with KDIR=))' build/module
	@echo 'Built build/module/rust_unwind.ko'

install:
	@packaging/install module tool

install-module install-dkms install-tool:
	@packaging/install $(@:install-%=%)

uninstall:
	@packaging/install remove

deb:
	@packaging/build-debs

demo:
	@mkdir -p build/demo
	@cd build/demo && $(CURDIR)/scripts/vm --timeout 600 -- $(CURDIR)/scripts/demo
	@echo 'Open build/demo/flamegraph.svg in a browser.'

# Each of these leaves a processor idle at times, which the others then take.
test:
	@scripts/build-root >/dev/null
	@scripts/side-by-side 'test-host guest-builds' kernels lint
	@scripts/side-by-side test-guest test-oracle

kernels:
	@printf '%s\n' $(ARCHES) | xargs -P 0 -n 1 scripts/build-kernel >/dev/null

guest-builds:
	@$(foreach arch,$(ARCHES),scripts/test-guest --arch $(arch) --build-only &&) true

lint:
	@scripts/lint $(ARCHES)

test-host:
	@scripts/test-host

test-guest:
ifeq ($(ARCH),all)
	@scripts/test-guest
	@scripts/side-by-side test-guest-arm64 test-guest-s390x
else
	@scripts/test-guest --arch $(ARCH)
endif

# Each of these guests keeps about one processor busy.
test-guest-arm64 test-guest-s390x:
	@scripts/test-guest --arch $(@:test-guest-%=%) $(TESTS_OF_AN_ARCHITECTURE)

test-oracle:
	@$(foreach arch,$(ARCHES),scripts/oracle module --arch $(arch) --set quick \
		$(if $(filter x86_64,$(arch)),--budget 1000,--budget 600 --repeats 1) &&) true
	@$(if $(filter arm64,$(ARCHES)),scripts/oracle module --arch arm64 --set full --only vectors --min-complete 100)

test-viewers:
	@scripts/test-viewers

test-install:
	@packaging/test-install
	@packaging/test-layouts

test-versions:
	@scripts/test-versions

test-runtimes:
	@scripts/test-runtimes

oracle:
	@scripts/oracle core --set full --budget 30000
	@scripts/oracle module --set full --budget 2000
	@scripts/oracle module --arch arm64 --set full --budget 5000 --max-handed-off 100
	@scripts/oracle module --arch s390x --set full --budget 2500

bench:
	@scripts/bench --arch $(ARCH)

stress:
	@scripts/stress $(if $(SEED),--seed $(SEED)) $(if $(FUZZ_SECONDS),--fuzz-seconds $(FUZZ_SECONDS))

format:
	@scripts/lint --fix

uapi:
	@mkdir -p build
	@scripts/uapi-bindings >build/uapi.rs
	@mv build/uapi.rs rust_unwind/uapi/rust_unwind.rs

clean:
	rm -rf build
