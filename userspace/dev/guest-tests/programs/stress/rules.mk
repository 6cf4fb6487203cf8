# SPDX-License-Identifier: GPL-2.0 OR MIT

NOT_PROGRAMS += stress/library
$(call with_sframe,stress/library.so,stress/library.c,-shared -fPIC)

# The build ID spells job_00000000.
JOB := -g -static -nostartfiles -fno-stack-protector -Xlinker --build-id=0x6a6f625f3030303030303030
$(OUT)/stress/job: FLAGS := $(JOB)
$(call variant,stress/stripped-job,stress/job.c,$(JOB),$(OBJCOPY) --only-keep-debug $$@ $$@.debug && \
	$(OBJCOPY) --strip-all --add-gnu-debuglink=$$@.debug $$@)
