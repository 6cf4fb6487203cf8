# SPDX-License-Identifier: GPL-2.0 OR MIT
"""Notes a stack in the form that notes.rs describes."""

import os
import sys

counts = {}


def note(key, callers=()):
    """Prints the caller's stack, and returns the path that it must pass to os.access."""
    count = counts[key] = counts.get(key, 0) + 1
    if count > 1:
        key = f"{key}-{count}"
    fields = [key, *describe(sys._getframe(1)), *callers]
    os.write(1, os.fsencode("\t".join(fields) + "\n"))
    return "/noted/" + key


def describe(frame):
    fields = []
    while frame:
        code = frame.f_code
        name = getattr(code, "co_qualname", code.co_name)
        fields += [name, code.co_filename, str(frame.f_lineno or 0)]
        frame = frame.f_back
    return fields
