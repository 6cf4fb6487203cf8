# SPDX-License-Identifier: GPL-2.0 OR MIT
"""Notes its stack in each kind of frame."""

import asyncio
import ctypes
import importlib
import os
import sys
import threading
from os import access

from notes import describe, note


def recurse(depth):
    if depth == 0:
        return access(note("deep"), 0)
    if depth % 2:
        return recurse(depth - 1)
    return recurse(depth - 1) or None


class Outer:
    class Inner:
        def __init__(self):
            access(note("init"), 0)

        @property
        def value(self):
            return [access(note("comprehension"), 0) for _ in range(2)]

        def __del__(self):
            access(note("finalizer"), 0)

    def __enter__(self):
        access(note("enter"), 0)

    def __exit__(self, *_):
        access(note("exit"), 0)
        return True


def raises():
    try:
        raise ValueError
    except ValueError:
        access(note("except"), 0)
        raise
    finally:
        access(note("finally"), 0)


def inner_generator():
    try:
        while True:
            yield access(note("generator"), 0)
    except KeyError:
        access(note("thrown"), 0)


def outer_generator():
    yield from inner_generator()
    yield


async def inner_coroutine():
    await asyncio.sleep(0)
    access(note("coroutine"), 0)


async def outer_coroutine():
    await asyncio.gather(inner_coroutine(), inner_coroutine())
    await inner_coroutine()


def in_thread(index, barrier):
    barrier.wait()
    for _ in range(3):
        access(note(f"thread{index}"), 0)
    barrier.wait()


def threads():
    barrier = threading.Barrier(4)
    started = [threading.Thread(target=in_thread, args=(n, barrier)) for n in range(4)]
    for thread in started:
        thread.start()
    access(note("beside-threads"), 0)
    for thread in started:
        thread.join()


def compare(_left, _right):
    access(note("callback"), 0)
    return 0


def through_c():
    pointer = ctypes.c_void_p
    callback = ctypes.CFUNCTYPE(ctypes.c_int, pointer, pointer)(compare)
    ctypes.CDLL(None).qsort((ctypes.c_int * 2)(), 2, 4, callback)


def in_foreign_thread(_):
    access(note("foreign"), 0)


def foreign_threads():
    """Each call makes a thread state and frees it."""
    libc = ctypes.CDLL(None)
    start = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(in_foreign_thread)
    for _ in range(3):
        thread = ctypes.c_ulong()
        libc.pthread_create(ctypes.byref(thread), None, start, None)
        libc.pthread_join(thread, None)


def make_and_free(key, name, file, blank_lines):
    """The next code gets the very addresses of this one."""
    source = f"def {name}():\n" + "\n" * blank_lines + f" access(note({key!r}), 0)\n"
    scope = {"access": access, "note": note}
    exec(compile(source, file, "exec"), scope)
    scope.pop(name)()


def forks():
    child = os.fork()
    key = "parent" if child else "child"
    make_and_free(key, "in_" + key[:5], key[:5], 0)
    if child == 0:
        os._exit(0)
    os.waitpid(child, 0)


def in_sub_interpreter():
    name = "_interpreters" if sys.version_info >= (3, 13) else "_xxsubinterpreters"
    module = importlib.import_module(name)
    for number in range(2):
        interpreter = module.create()
        source = f"import os, sys; sys.path.insert(0, {sys.path[0]!r}); import notes\n"
        source += f"def sub{number}(): os.access(notes.note('sub{number}', %r), 0)\n"
        source += f"sub{number}()"
        module.run_string(interpreter, source % describe(sys._getframe()))
        module.destroy(interpreter)


recurse(900)
for _ in range(40):
    _ = Outer.Inner().value
with Outer():
    raises()
generator = outer_generator()
for _ in zip(range(3), generator):
    pass
generator.throw(KeyError)
asyncio.run(outer_coroutine())
sorted([1], key=lambda _: access(note("lambda"), 0))
through_c()
for n in range(10, 40):
    make_and_free("renamed", f"made{n}", "made.py", 0)
for n in range(10, 40):
    make_and_free("moved", "made", f"made{n}.py", 0)
for n in range(2, 32):
    make_and_free("shifted", "made", "made.py", n)
for text in ["café", "функция", "函数", "𠀀"]:
    make_and_free("text", text, f"/{text}\udcff.py", 1000)
forks()
threads()
foreign_threads()
in_sub_interpreter()
