// SPDX-License-Identifier: GPL-2.0 OR MIT

// Prints the user stack of each call of a function by one program, until it gets a signal.
#include <bpf/libbpf.h>
#include <err.h>
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "stacks.h"
#include "stacks.skel.h"

static const char usage[] = "usage: stacks [-a] COMM FUNCTION [FILE]\n"
			    "The function is the kernel's, or that of FILE. -a prints addresses, not build IDs.";

static bool wants_addresses;
static volatile sig_atomic_t is_over;

static void stop(int number)
{
	is_over = 1;
}

static void print_frame(const struct bpf_stack_build_id *frame)
{
	printf("  ");
	if (frame->status == BPF_STACK_BUILD_ID_VALID) {
		for (int i = 0; i < BPF_BUILD_ID_SIZE; i++)
			printf("%02x", frame->build_id[i]);
		printf("+");
	}
	printf("%#llx\n", frame->offset);
}

static int print_event(void *context, void *data, size_t size)
{
	const struct event *event = data;

	if (event->error) {
		warnx("no stack: %s", strerror(-event->error));
		return 0;
	}
	printf("stack %llu of thread %u, end %u\n", event->cookie, event->tid, event->end);
	for (__u32 i = 0; i < event->depth; i++) {
		if (wants_addresses)
			printf("  %#llx\n", event->addresses[i]);
		else
			print_frame(&event->build_ids[i]);
	}
	printf("\n");
	return fflush(stdout);
}

int main(int argc, char **argv)
{
	struct stacks_bpf *bpf = stacks_bpf__open();
	struct ring_buffer *events;

	wants_addresses = argc > 1 && strcmp(argv[1], "-a") == 0;
	argc -= wants_addresses;
	argv += wants_addresses;
	if (argc != 3 && argc != 4)
		errx(2, "%s", usage);
	if (!bpf)
		err(1, "cannot open the BPF object");
	snprintf((char *)bpf->rodata->comm, COMM_SIZE, "%s", argv[1]);
	bpf->rodata->wants_addresses = wants_addresses;
	if (stacks_bpf__load(bpf))
		err(1, "cannot load the programs; they need rust_unwind, built with BTF");

	// This attaches receive(), without which no request is taken.
	if (stacks_bpf__attach(bpf))
		err(1, "cannot attach to rust_unwind_stack");
	if (argc == 3) {
		bpf->links.ask = bpf_program__attach_kprobe(bpf->progs.ask, false, argv[2]);
	} else {
		LIBBPF_OPTS(bpf_uprobe_opts, function, .func_name = argv[2]);

		bpf->links.walk =
			bpf_program__attach_uprobe_opts(bpf->progs.walk, -1, argv[3], 0, &function);
	}
	if (!bpf->links.ask && !bpf->links.walk)
		err(1, "cannot probe %s", argv[2]);

	events = ring_buffer__new(bpf_map__fd(bpf->maps.events), print_event, NULL, NULL);
	if (!events)
		err(1, "cannot map the events");
	signal(SIGINT, stop);
	signal(SIGTERM, stop);
	printf("probing %s\n", argv[2]);
	fflush(stdout);
	while (!is_over) {
		int status = ring_buffer__poll(events, 100);

		if (status < 0 && status != -EINTR)
			errx(1, "cannot pass on events: %s", strerror(-status));
	}
	ring_buffer__consume(events);
	if (bpf->bss->lost)
		warnx("%llu calls have no stack", bpf->bss->lost);
	ring_buffer__free(events);
	stacks_bpf__destroy(bpf);
	return 0;
}
