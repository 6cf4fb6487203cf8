# SPDX-License-Identifier: GPL-2.0 OR MIT
"""Prints the line table of all code in the standard library, and Python's own reading of it."""

import dis
import pathlib
import sys
import sysconfig
import types


def ranges(code):
    if hasattr(code, "co_lines"):
        return code.co_lines()
    starts = list(dis.findlinestarts(code))
    ends = [start for start, _ in starts[1:]] + [len(code.co_code)]
    return [(start, end, line) for (start, line), end in zip(starts, ends)]


def show(code):
    table = code.co_linetable if hasattr(code, "co_linetable") else code.co_lnotab
    print(
        f"{code.co_filename}:{code.co_name}",
        sys.version_info.minor,
        code.co_firstlineno,
        " ".join(map(str, table)),
        " ".join(f"{start} {end} {line or 0}" for start, end, line in ranges(code)),
        sep="\t",
    )
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            show(constant)


for path in pathlib.Path(sysconfig.get_path("stdlib")).rglob("*.py"):
    if not {"test", "tests", "site-packages"}.intersection(path.parts):
        show(compile(path.read_bytes(), path.name, "exec"))
