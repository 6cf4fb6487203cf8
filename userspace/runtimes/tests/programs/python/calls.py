# SPDX-License-Identifier: GPL-2.0 OR MIT
"""Notes every stack that it can have, and then makes calls of each kind: for the number of rounds
in its argument, or else for one round in which it is stepped."""

import os
import sys
from os import access

from notes import note

noting = True


def leaf(value):
    if noting:
        access(note("leaf"), 0)
    return value


def other_leaf(value):
    if noting:
        access(note("other"), 0)
    return value


def left(value):
    return leaf(value)


def right(value):
    return other_leaf(value)


def closure(value):
    def inner():
        return leaf(value)

    return inner()


class Box:
    def __init__(self, value):
        self.value = other_leaf(value)

    def __getitem__(self, index):
        return leaf(index)

    @property
    def content(self):
        return left(self.value)


def produce():
    yield leaf(1)
    yield other_leaf(2)


def delegate():
    yield from produce()


def fail():
    raise KeyError(leaf(0))


def through_c():
    return max(map(left, (1, 2)), key=right) + min(map(other_leaf, (3,)), key=leaf)


def one_round():
    total = left(1) + right(2) + closure(3) + through_c() + sum(produce())
    for value in delegate():
        box = Box(value)
        total += box[0] + box.content
    try:
        fail()
    except KeyError:
        total += 1


def main():
    global noting
    one_round()
    noting = False
    for _ in range(100):
        one_round()
    os.write(1, b"ready\n")
    access("/step", 0)
    for _ in range(int(sys.argv[1]) if sys.argv[1:] else 1):
        one_round()
    os._exit(0)


main()
