// SPDX-License-Identifier: GPL-2.0 OR MIT
/* Describes itself by the steps in the manual, and prints the frames that those find. */

#include <err.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/ioctl.h>

#include "rust_unwind.h"

#include "manual-steps.h"

struct code {
	uint64_t version;
	const char *name;
};

struct frame {
	const struct frame *caller;
	const struct code *code;
	uint64_t line;
};

static const struct code outer_code = { 1, "outer" }, inner_code = { 1, "inner" };
static const struct frame outer = { NULL, &outer_code, 12 }, inner = { &outer, &inner_code, 34 };
static const struct frame *volatile innermost = &inner;

static void call(int device, unsigned command, void *argument)
{
	if (ioctl(device, command, argument))
		err(1, "ioctl %#x", command);
}

/* Returns whether the record is the trace. */
static int show(const struct rust_unwind_record *record)
{
	/* A walk that is tried again defines its code again. */
	static char names[4096][16];
	const void *tail = (const char *)record + record->fixed_size;

	if (record->type == RUST_UNWIND_RECORD_CODE) {
		const struct rust_unwind_value *name = tail;

		snprintf(names[((const struct rust_unwind_code *)record)->number % 4096], sizeof(*names),
			 "%.*s", (int)name->length, (const char *)(name + 1));
	} else if (record->type == RUST_UNWIND_RECORD_TRACE) {
		const struct rust_unwind_frame *frames = tail;
		const struct rust_unwind_interpreted *found =
			(const void *)(frames + ((const struct rust_unwind_trace *)record)->depth);
		const struct rust_unwind_entry *entries = (const void *)(found + 1);

		for (unsigned i = 0; i < found->entry_count; i++)
			printf("%s, line %llu\n", names[entries[i].code % 4096], entries[i].position);
		return 1;
	}
	return 0;
}

int main(void)
{
	static uint64_t buffer[1 << 18];
	int device = open(RUST_UNWIND_DEVICE, O_RDONLY);
	struct rust_unwind_location code = { .size = sizeof(code), .address = (uintptr_t)main };
	struct rust_unwind_segment segment = { .size = 1 };
	struct rust_unwind_interpreter interpreter = {
		.size = sizeof(interpreter), .segment_count = 1, .segments = (uintptr_t)&segment,
		.steps = (uintptr_t)steps, .step_count = sizeof(steps) / sizeof(*steps),
	};
	struct rust_unwind_thread self = { .size = sizeof(self) };
	struct rust_unwind_read read = {
		.size = sizeof(read), .buffer = (uintptr_t)buffer, .capacity = sizeof(buffer), .timeout_ms = 1000,
	};

	call(device, RUST_UNWIND_FIND_OBJECT, &code);
	/* This puts the variable where the manual has it. */
	segment.file_offset = code.file_offset;
	segment.section_offset = (uintptr_t)main - (uintptr_t)&innermost + 0x4000;
	interpreter.object = code.object;
	call(device, RUST_UNWIND_DESCRIBE_INTERPRETER, &interpreter);
	call(device, RUST_UNWIND_UNWIND_THREAD, &self);
	for (;;) {
		call(device, RUST_UNWIND_READ, &read);
		for (unsigned at = 0; at < read.length; at += ((struct rust_unwind_record *)&buffer[at / 8])->size)
			if (show((const void *)&buffer[at / 8]))
				return 0;
	}
}
