# SPDX-License-Identifier: GPL-2.0 OR MIT
# Reduces objdump's disassembly to these lines, in hexadecimal. A computed target is "*".
#   function START
#   call RETURN_ADDRESS TARGET
#   jump ADDRESS TARGET, if that may be another function
function target() { return match($0, /[0-9a-f]+ </) && $0 !~ /\*/ ? substr($0, RSTART, RLENGTH - 2) : "*" }

/^[0-9a-f]+ <.*>:$/ { print "function", $1 }
/^ *[0-9a-f]+:/ {
	sub(/:/, "", $1)
	if (called != "") print "call", $1, called
	called = ""
	if ($2 ~ /^(call|bl|blr|bras|brasl|basr)$/) called = target()
	# An index register makes it a switch.
	else if ($2 ~ /^(j|b$|br$|b\.|cbn?z)/ && $0 !~ /\+0x[0-9a-f]+>$|,8\)|%r14$/ || $2 == "jmp" && /\(%rip\)/) print "jump", $1, target()
}
