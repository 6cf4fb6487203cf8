# SPDX-License-Identifier: GPL-2.0 OR MIT
# Adds to s390x assembly the SFrame version 2 section that its CFI directives stand for, as the
# assembler cannot. It follows the specification, and shares nothing with runwind's encoder.

BEGIN { FP = 11; RA = 14; SP = 15; FS = "[ \t,]+" }

# A saved register is an even offset from the CFA, or an odd number for another register, or 0.
$2 ~ /^\.cfi_/ {
	directive = substr($2, 6)
	changed = 1
	if (directive == "startproc") {
		print ".Lsframe_start" ++id ":"
		base = SP; cfa = 160; saved[RA] = saved[FP] = 0
		rows = ""; row_count = 0; describable = 1
	} else if (directive == "endproc") {
		print ".Lsframe_end" id ":"
		if (describable)
			add_function()
		changed = 0
	} else if (directive == "def_cfa") { base = $3; cfa = $4 }
	else if (directive == "def_cfa_register") base = $3
	else if (directive == "def_cfa_offset") cfa = $3
	else if (directive == "offset") saved[$3] = $4
	else if (directive == "register") saved[$3] = 2 * $4 + 1
	else if (directive == "restore") saved[$3] = 0
	else if (directive == "remember_state") states[++depth] = base " " cfa " " saved[RA] " " saved[FP]
	else if (directive == "restore_state") {
		split(states[depth--], state)
		base = state[1]; cfa = state[2]; saved[RA] = state[3]; saved[FP] = state[4]
	} else describable = 0
}

changed && /^[ \t]+[a-z]/ { add_row(); changed = 0 }

{ print }

# Its start and its words have two bytes each. An RA of 0 is padding before an FP.
function add_row(count) {
	print ".Lsframe_row" ++label ":"
	if (base != SP && base != FP)
		describable = 0
	count = saved[FP] ? 3 : saved[RA] ? 2 : 1
	rows = rows sprintf(".short .Lsframe_row%d - .Lsframe_start%d\n", label, id)
	rows = rows sprintf(".byte %d\n.short %d\n", 32 + 2 * count + (base == SP), (cfa - 160) / 8)
	if (count > 1) rows = rows ".short " saved[RA] "\n"
	if (count > 2) rows = rows ".short " saved[FP] "\n"
	row_count++
}

function add_function() {
	functions = functions sprintf(".long .Lsframe_start%d - .Lsframe\n", id)
	functions = functions sprintf(".long .Lsframe_end%d - .Lsframe_start%d\n", id, id)
	functions = functions sprintf(".long .Lsframe_rows%d - .Lsframe_rows, %d\n", id, row_count)
	functions = functions ".byte 1, 0, 0, 0\n"
	all_rows = all_rows ".Lsframe_rows" id ":\n" rows
	function_count++
	all_row_count += row_count
}

END {
	print ".section .to_be_sframe, \"a\"\n.balign 8\n.globl sframe_start, sframe_end"
	print "sframe_start:\n.Lsframe:"
	# The magic, version 2, sorted, the ABI, no fixed offsets and no auxiliary header.
	print ".short 0xdee2\n.byte 2, 1, 4, 0, 0, 0"
	printf ".long %d, %d, sframe_end - .Lsframe_rows, 0, %d\n", function_count, all_row_count, 20 * function_count
	print functions ".Lsframe_rows:\n" all_rows "sframe_end:"
}
