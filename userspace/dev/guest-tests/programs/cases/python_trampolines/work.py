# SPDX-License-Identifier: GPL-2.0 OR MIT
"""Each call goes through a generated trampoline, which a perf map or a jitdump names."""

import time


def spin() -> None:
    for _ in range(20000):
        pass


def outer() -> None:
    spin()


with open("/proc/self/comm", "w") as name:
    name.write("hot")
end = time.process_time() + 0.3
while time.process_time() < end:
    outer()
