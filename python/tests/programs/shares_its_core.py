"""Records a loop that would hold its rate if hog.py were not on its core. Its clock is the real one."""

import os
import subprocess
import sys
import time
from pathlib import Path

import vlaprof

os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
command = [sys.executable, "-S", Path(__file__).with_name("hog.py"), "--token=secret"]
with subprocess.Popen(command, stdout=subprocess.PIPE) as hog:
    try:
        hog.stdout.readline()
        with vlaprof.record("loop", target_hz=25) as loop:
            for _ in range(30):
                with loop.tick():
                    began_s = time.thread_time()
                    while time.thread_time() < began_s + 0.03:
                        pass
    finally:
        hog.kill()
