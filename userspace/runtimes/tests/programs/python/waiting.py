# SPDX-License-Identifier: GPL-2.0 OR MIT
"""Threads that wait without the GIL, until the input ends."""

import os
import threading
import time


def nap():
    while True:
        time.sleep(0.005)


def blocked(lock):
    lock.acquire()


def serve():
    lock = threading.Lock()
    lock.acquire()
    threading.Thread(target=blocked, args=(lock,), daemon=True).start()
    threading.Thread(target=nap, daemon=True).start()
    print(os.getpid(), flush=True)
    os.read(0, 1)


serve()
