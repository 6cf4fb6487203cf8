// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Where a file's own `.sframe` must not be used.

use runwind_elf::{compare, convert, Blob};

use crate::support::Workshop;

/// What gcc 14 makes of a function with an aligned array and alloca.
const REALIGNED: &str = "
realigned: .cfi_startproc
    leaq 8(%rsp), %r10; .cfi_def_cfa 10, 0
    andq $-64, %rsp; addq $23, %rdi; pushq -8(%r10); andq $-16, %rdi
    pushq %rbp; movq %rsp, %rbp; .cfi_escape 0x10,0x6,0x2,0x76,0
    pushq %r10; .cfi_escape 0xf,0x3,0x76,0x78,0x6
    subq $104, %rsp; subq %rdi, %rsp; leaq -112(%rbp), %rdi; leaq 15(%rsp), %rsi; andq $-16, %rsi
    call *keep@GOTPCREL(%rip)
    movq -8(%rbp), %r10; .cfi_def_cfa 10, 0
    leave
popped:
    leaq -8(%r10), %rsp; .cfi_def_cfa 7, 8
    ret
end: .cfi_endproc
";

/// The section that binutils 2.46.1 makes of it, with the function at 0x1000. Its flexible FDE goes
/// on finding the caller's frame pointer through the function's own, after `leave` has popped that.
fn sframe_of_binutils_2_46() -> Blob {
    let text = "e2de03050300f80001000000060000002900000000000000100000009cefffffffffffff3f000000\
                0000000006000001000004390805045100190a51000033001b0a33f8003300390a51000033003e0a3908003300";
    let byte = |at| u8::from_str_radix(&text[at..at + 2], 16).unwrap();
    Blob { address: 0x2048, bytes: (0..text.len()).step_by(2).map(byte).collect() }
}

fn disputed_in(source: &str) -> (Workshop, Vec<std::ops::Range<u64>>) {
    let workshop = Workshop::new();
    workshop.write("f.s", source);
    workshop.run("gcc -shared -nostdlib -Wl,-Ttext=0x1000 f.s -o out");
    let elf = workshop.elf("out");
    let comparison =
        compare(&elf, &sframe_of_binutils_2_46(), &convert(&elf).unwrap(), None).unwrap();
    assert!(comparison.differences.is_empty());
    let disputed = comparison.disputed(&elf);
    (workshop, disputed)
}

#[test]
fn sframe_does_not_fill_a_hole_that_was_left_for_wrong_cfi() {
    let (workshop, disputed) = disputed_in(REALIGNED);
    let symbols = workshop.symbols("out");
    let is_disputed = |pc| disputed.iter().any(|code| code.contains(&pc));
    assert!((symbols["popped"].start..symbols["end"].start).all(is_disputed), "{disputed:x?}");
    // The call's return address, and so every frame but the topmost, keeps its rule.
    assert!(!is_disputed(0x1000) && !is_disputed(0x1034), "{disputed:x?}");
}

#[test]
fn sframe_serves_code_that_has_no_cfi() {
    assert_eq!(disputed_in("realigned: .fill 63, 1, 0x90\n").1, []);
}
