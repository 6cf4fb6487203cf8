// SPDX-License-Identifier: GPL-2.0 OR MIT

// libipt BITS: for each line of hexadecimal bytes, prints the class and size that libipt finds.
//
// libipt decodes only along a trace, so each instruction gets one that starts there.
#include <intel-pt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static uint8_t code[32], trace[64];

static int read_code(uint8_t *buffer, size_t size, const struct pt_asid *asid, uint64_t ip, void *context)
{
	size = size < 16 ? size : 16;
	memcpy(buffer, code, size);
	return size;
}

static const char *name_of(enum pt_insn_class class)
{
	switch (class) {
	case ptic_other: return "other";
	case ptic_call: return "call";
	case ptic_return: return "return";
	case ptic_jump: return "jump";
	case ptic_cond_jump: return "conditional";
	case ptic_far_call: return "far-call";
	case ptic_far_return: return "far-return";
	case ptic_far_jump: return "far-jump";
	default: return "unknown";
	}
}

int main(int argc, char **argv)
{
	int bits = atoi(argv[1]);
	struct pt_packet packets[] = {
		{ .type = ppt_psb },
		{ .type = ppt_mode,
		  .payload.mode = { .leaf = pt_mol_exec, .bits.exec = { .csl = bits == 64, .csd = bits == 32 } } },
		{ .type = ppt_fup, .payload.ip = { .ipc = pt_ipc_sext_48, .ip = 0x1000 } },
		{ .type = ppt_psbend },
		{ .type = ppt_tnt_8, .payload.tnt = { .bit_size = 1 } },
	};
	struct pt_config config;
	char line[64];

	pt_config_init(&config);
	config.begin = trace;
	config.end = trace + sizeof(trace);
	struct pt_encoder *encoder = pt_alloc_encoder(&config);
	for (size_t i = 0; i < sizeof(packets) / sizeof(*packets); i++)
		if (pt_enc_next(encoder, &packets[i]) < 0)
			return 1;
	struct pt_insn_decoder *decoder = pt_insn_alloc_decoder(&config);
	pt_image_set_callback(pt_insn_get_image(decoder), read_code, NULL);

	while (fgets(line, sizeof(line), stdin)) {
		struct pt_insn instruction = { 0 };
		struct pt_event event;

		memset(code, 0, sizeof(code));
		for (int i = 0; line[2 * i] != '\n'; i++)
			code[i] = strtol((char[]){ line[2 * i], line[2 * i + 1], 0 }, NULL, 16);
		int status = pt_insn_sync_set(decoder, 0);
		while (status >= 0 && (status & pts_event_pending))
			status = pt_insn_event(decoder, &event, sizeof(event));
		// It fills in the instruction even if the trace does not say where that leads.
		pt_insn_next(decoder, &instruction, sizeof(instruction));
		printf("%s %d\n", name_of(instruction.iclass), instruction.size);
	}
	return 0;
}
