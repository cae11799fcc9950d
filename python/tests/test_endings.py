"""A loop that hangs or dies after a healthy episode does not pass. One that has just finished does."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from robot import record
from support import INCONCLUSIVE, PASS, run


@pytest.fixture(autouse=True)
def threads_may_crash(monkeypatch):
    monkeypatch.setattr(threading, "excepthook", lambda crash: None)


def episode(robot, loop):
    robot.ticks(loop, 3000)
    loop.new_episode()


def episode_and_crash(robot, loop):
    episode(robot, loop)
    raise ZeroDivisionError


def in_a_thread(function, *arguments):
    thread = threading.Thread(target=function, args=arguments)
    thread.start()
    thread.join()


def test_a_thread_that_hangs_in_a_tick_does_not_pass(robot):
    is_hanging, may_end = threading.Event(), threading.Event()

    def hang(tick):
        is_hanging.set()
        may_end.wait()

    def episode_and_hang():
        episode(robot, loop)
        robot.ticks(loop, 1, hang)

    thread = threading.Thread(target=episode_and_hang, daemon=True)
    with record() as loop:
        thread.start()
        assert is_hanging.wait(120)
        robot.spend(5000)
    may_end.set()
    thread.join()

    run("check loop", INCONCLUSIVE)


def test_ctrl_c_in_a_late_tick_does_not_pass(robot):
    with pytest.raises(KeyboardInterrupt), record() as loop:
        episode(robot, loop)
        with loop.tick():
            robot.spend(1500)
            raise KeyboardInterrupt

    run("check loop", INCONCLUSIVE)


def test_a_thread_that_crashes_does_not_pass(robot):
    with record() as loop:
        in_a_thread(episode_and_crash, robot, loop)

    run("check loop", INCONCLUSIVE)


@pytest.mark.parametrize(("silence_ms", "code"), [(5000, INCONCLUSIVE), (0, PASS)])
def test_a_thread_that_ends_passes_only_if_the_recording_ends_with_it(robot, silence_ms, code):
    with record() as loop:
        in_a_thread(episode, robot, loop)
        robot.spend(silence_ms)

    run("check loop", code)


def test_a_task_that_ends_long_before_the_recording_does_not_pass(robot):
    async def task():
        episode(robot, loop)

    with record() as loop:
        asyncio.run(task())
        robot.spend(5000)

    run("check loop", INCONCLUSIVE)


def test_a_task_whose_crash_is_swallowed_does_not_pass(robot):
    async def task():
        episode_and_crash(robot, loop)

    async def swallow():
        await asyncio.gather(task(), return_exceptions=True)

    with record() as loop:
        asyncio.run(swallow())

    run("check loop", INCONCLUSIVE)


def test_a_crash_that_a_pool_keeps_to_itself_does_not_pass(robot):
    with ThreadPoolExecutor() as pool, record() as loop:
        pool.submit(episode_and_crash, robot, loop).exception()
        robot.spend(5000)

    run("check loop", INCONCLUSIVE)


def test_the_recordings_own_thread_may_excuse_a_silence(robot):
    with record() as loop:
        in_a_thread(episode, robot, loop)
        loop.new_episode()
        robot.spend(5000)

    run("check loop", PASS)


def test_a_silence_after_the_last_episode_passes(robot):
    with record() as loop:
        episode(robot, loop)
        robot.spend(5000)

    run("check loop", PASS)


def test_another_threads_crash_is_not_the_loops(robot):
    with record() as loop:
        episode(robot, loop)
        in_a_thread(int, "no number")

    run("check loop", PASS)
