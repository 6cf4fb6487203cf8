// SPDX-License-Identifier: GPL-2.0 OR MIT

// kinds PROGRAM COMM: attaches that program of kinds.bpf.c, says so, and waits to be killed.
#include <bpf/libbpf.h>
#include <err.h>
#include <linux/perf_event.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "kinds.skel.h"

static struct bpf_link *attach(struct bpf_program *program)
{
	struct perf_event_attr clock = {
		.size = sizeof(clock),
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_CPU_CLOCK,
		.sample_period = 5000000,
	};

	if (bpf_program__type(program) != BPF_PROG_TYPE_PERF_EVENT)
		return bpf_program__attach(program);
	return bpf_program__attach_perf_event(program, syscall(SYS_perf_event_open, &clock, -1, 0, -1, 0));
}

int main(int argc, char **argv)
{
	struct kinds_bpf *bpf = kinds_bpf__open();
	struct bpf_program *wanted = bpf_object__find_program_by_name(bpf->obj, argv[1]), *program;

	bpf_object__for_each_program(program, bpf->obj)
		bpf_program__set_autoload(program, program == wanted);
	snprintf((char *)bpf->rodata->comm, sizeof(bpf->rodata->comm), "%s", argv[2]);
	if (kinds_bpf__load(bpf) || !attach(wanted))
		err(1, "%s", argv[1]);
	puts("attached");
	fflush(stdout);
	return pause();
}
