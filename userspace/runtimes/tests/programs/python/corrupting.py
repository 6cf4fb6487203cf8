# SPDX-License-Identifier: GPL-2.0 OR MIT
"""Waits with one bad link after another in its chain of frames, as Python 3.13 lays that out."""

import ctypes
import os
import random
import sys
import time


def corrupt():
    frame = ctypes.c_uint64.from_address(id(sys._getframe()) + 24).value
    link = ctypes.c_uint64.from_address(frame + 8)
    right = link.value
    junk = ctypes.create_string_buffer(random.randbytes(256))
    print(os.getpid(), flush=True)
    while True:
        for wrong in (frame, 8, 2**64 - 8, ctypes.addressof(junk), id(junk), 0):
            link.value = wrong
            time.sleep(0.01)
            link.value = right


random.seed(1)
corrupt()
