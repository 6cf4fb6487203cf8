# SPDX-License-Identifier: GPL-2.0 OR MIT
"""Counts beneath 30 Python frames, and prints the nanoseconds that its second run took."""

import itertools
import time

FRAMES = 30


def spin(count: int) -> None:
    # It allocates nothing, so each run takes the same instructions.
    small = 0
    for _ in itertools.repeat(None, count):
        small = (small + 1) & 127


# Each is a function of its own, as in a real stack. The module, main and spin are frames too.
LEVELS = FRAMES - 3
for level in range(LEVELS):
    callee = f"level{level + 1}" if level + 1 < LEVELS else "spin"
    exec(f"def level{level}(count):\n    {callee}(count)")


def main() -> None:
    globals()["level0"](500_000)
    start = time.process_time_ns()
    globals()["level0"](3_000_000)
    print(time.process_time_ns() - start)


main()
