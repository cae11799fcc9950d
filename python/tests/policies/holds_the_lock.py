"""Its calls sleep, and another thread never does."""

import threading
import time


def spin():
    while True:
        pass


threading.Thread(target=spin, name="spinner", daemon=True).start()


def infer(observation):
    for _ in range(4):
        time.sleep(0.0001)
    return [[0]]
