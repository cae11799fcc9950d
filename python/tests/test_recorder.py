"""`vlaprof.record`: what a recording says of a loop, and what it must never do to one."""

import asyncio
import gc
import threading
from pathlib import Path

import pytest
import vlaprof
from robot import record
from support import (
    FAIL,
    INCONCLUSIVE,
    PASS,
    counts,
    read,
    refusal,
    report,
    run,
    run_json,
    run_program,
    start_program,
    table,
    wait_until_written,
    warnings,
)


def test_a_healthy_loop_passes_and_its_stages_add_up(robot, capsys):
    @vlaprof.stage('=send, "now"')
    def send():
        robot.spend(1)

    def body(tick):
        with vlaprof.stage("prefill"):
            robot.spend(2)
            robot.spend_in("vision", 3)
        send()
        send()
        robot.spend(0.5)
        if tick == 150:
            # This stage adds a column to a file that already has rows.
            wait_until_written(150)
            robot.spend_in("e2e", 4)

    with record() as loop:
        robot.ticks(loop, 300, body)

    found = report()
    assert (found["verdict"], counts(found), capsys.readouterr().err) == ("pass", (300, 0, 0), "")
    medians_ms = {"e2e": 7.5, "prefill": 2, "vision": 3, '=send, "now"': 2, "e2e stage": 4, "unaccounted": 0.5}
    row = found["summary"][0]
    assert {name: row[f"{name}_ms_median"] for name in medians_ms} == pytest.approx(medians_ms, abs=1e-6)
    assert "\"'=send" in read("loop/samples.csv")
    run("check loop --target-hz 60", FAIL)
    assert "drop --mode" in refusal("check loop --mode async --chunk 50")
    assert "recorded loop" in refusal("run --resume --out loop")
    run("compare loop loop")


def test_the_package_needs_only_the_standard_library():
    assert run_program("uses_every_part.py") == ("pass\n", "")


@pytest.mark.parametrize(("every", "verdict"), [(20, "fail"), (500, "pass")])
def test_the_stage_that_stalls_is_named_though_another_is_larger(robot, every, verdict):
    def body(tick):
        robot.spend_in("camera", 50 if tick % every == 7 else 1)
        robot.spend_in("policy", 10)

    with record() as loop:
        robot.ticks(loop, 1000, body)

    # A stalled tick takes three periods: it is late, and two never come.
    found, stalls = report(), 1000 // every
    assert counts(found) == (1000, 2 * stalls, 3 * stalls)
    assert (found["verdict"], found["remedy"]["stage_behind_misses"]) == (verdict, "camera")


def test_one_slow_tick_is_not_blamed_for_many_starved_ones(robot):
    def body(tick):
        robot.spend_in("camera", 25 if tick == 1 else 5)
        if tick % 4 == 0:
            loop.fail_tick("")

    with record() as loop:
        robot.ticks(loop, 200, body)

    found = report()
    assert (found["verdict"], found["remedy"]["stage_behind_misses"]) == ("fail", None)


def test_ticks_that_never_came_are_misses(robot):
    with record() as loop:
        robot.ticks(loop, 100)
        robot.spend(2000)
        robot.pace()
        robot.ticks(loop, 100)

    found = report()
    assert (found["verdict"], counts(found)) == ("fail", (200, 100, 100))


def test_a_reset_is_no_gap(robot):
    with record() as loop:
        robot.ticks(loop, 100)
        loop.new_episode()
        robot.spend(2000)
        robot.pace()
        robot.ticks(loop, 100)

    assert report()["verdict"] == "pass"


def test_a_loop_that_drags_fails_though_it_has_no_gap(robot):
    # Every third tick is 8 ms late, so the loop runs at 44 Hz.
    with record() as loop:
        for tick in range(300):
            robot.ticks(loop, 1)
            robot.spend(8 if tick % 3 == 0 else 0)
            robot.restart_period()

    assert report()["verdict"] == "fail"


def test_a_slow_stretch_adds_up_to_ticks_that_never_came(robot):
    with record() as loop:
        robot.ticks(loop, 2000)
        for _ in range(100):
            robot.ticks(loop, 1)
            robot.spend(8)
            robot.restart_period()
        robot.ticks(loop, 9)

    assert report()["summary"][0]["calls_never_started"] == 40


def test_a_loop_that_catches_up_loses_no_tick(robot):
    with record() as loop:
        for _ in range(100):
            with loop.tick():
                robot.spend(31)
            with loop.tick():
                robot.spend(5)
            robot.spend(4)
        robot.ticks(loop, 1)

    assert counts(report()) == (201, 0, 100)


def test_a_hang_in_the_last_tick_misses_every_deadline_in_it(robot):
    with record() as loop:
        robot.ticks(loop, 300)
        robot.slow_tick(loop, 4000)

    assert counts(report()) == (301, 199, 200)


def test_a_silence_after_the_last_tick_is_inconclusive(robot):
    with record() as loop:
        robot.ticks(loop, 300)
        robot.spend(4000)

    assert report()["verdict"] == "inconclusive"


def test_episodes_of_one_tick_show_no_rate(robot):
    with record() as loop:
        for _ in range(300):
            robot.ticks(loop, 1)
            loop.new_episode()

    assert report()["verdict"] == "inconclusive"


def test_a_stage_in_another_thread_is_no_part_of_a_tick(robot):
    has_begun, may_end = threading.Event(), threading.Event()

    def infer():
        with vlaprof.stage("infer"):
            has_begun.set()
            may_end.wait()

    def begin(tick):
        thread.start()
        has_begun.wait()
        robot.spend(5)

    def end(tick):
        may_end.set()
        thread.join()
        robot.spend(5)

    thread = threading.Thread(target=infer, daemon=True)
    with record() as loop:
        robot.ticks(loop, 1)
        robot.ticks(loop, 1, begin)
        robot.ticks(loop, 9)
        robot.ticks(loop, 1, end)
        robot.spend_in("log", 1)
        robot.ticks(loop, 100)

    found = report()
    row = found["summary"][0]
    assert (found["verdict"], row.get("infer_ms_median")) == ("pass", None)
    assert (row["infer_background_ms_median"], row["log_between_ticks_ms_median"]) == (200, 1)
    assert row["e2e_ms_max"] < 6
    assert row.get("unaccounted_ms_median") is None


def test_another_tasks_stage_takes_nothing_from_the_ticks_own(robot):
    @vlaprof.stage("upload")
    async def upload():
        await asyncio.sleep(0)
        robot.spend(3)

    @vlaprof.stage("policy")
    async def policy():
        robot.spend(2)
        await asyncio.ensure_future(upload())

    async def main():
        for _ in range(100):
            with loop.tick():
                await policy()
            robot.pace()

    with record() as loop:
        asyncio.run(main())

    row = report()["summary"][0]
    assert (row["policy_ms_median"], row["upload_background_ms_median"]) == (5, 3)


def make_collections_take(robot, ms):
    gc.callbacks.append(lambda phase, info: robot.spend(ms if phase == "start" else 0))


def report_with_collections(robot, collection_ms, stall_ms):
    """Every tenth tick collects garbage and then stalls."""

    def body(tick):
        with vlaprof.stage("policy"):
            robot.spend(5)
            if tick % 10 == 3:
                gc.collect(0)
                robot.spend(stall_ms)

    with record() as loop:
        make_collections_take(robot, collection_ms)
        robot.ticks(loop, 300, body)
    return report()


def test_misses_that_fall_on_collections_are_put_down_to_them(robot):
    found = report_with_collections(robot, collection_ms=35, stall_ms=0)
    collections = found["garbage_collection"]
    assert (collections["misses"], collections["misses_caused"], collections["longest_ms"]) == (60, 60, 35)
    assert found["remedy"]["stage_behind_misses"] == "gc"
    assert "fall on Python's garbage collections" in read("loop/reports/report.md")


def test_a_short_collection_is_not_blamed_for_a_stall(robot):
    found = report_with_collections(robot, collection_ms=1, stall_ms=34)
    assert "garbage_collection" not in warnings(found)
    assert found["remedy"]["stage_behind_misses"] == "policy"


def test_a_collection_that_fits_in_the_sleep_causes_no_miss(robot):
    with record() as loop:
        make_collections_take(robot, 12)
        for _ in range(30):
            robot.ticks(loop, 8)
            with loop.tick():
                robot.spend(5)
            gc.collect(0)
            robot.pace()
            robot.slow_tick(loop, 30)

    assert report()["garbage_collection"]["misses_caused"] == 0


def test_a_signal_during_a_collection_or_a_tick_reaches_the_program():
    assert run_program("gets_signals.py") == ("stopped\nbarked\n", "")


def test_the_loops_own_exception_goes_on_its_way_and_is_a_miss(robot):
    with record() as loop:
        with pytest.raises(ValueError, match="invalid literal"):
            robot.ticks(loop, 1, lambda tick: int("two\nlines"))
        robot.pace()
        robot.ticks(loop, 200)

    assert report()["summary"][0]["failed_steps"] == 1
    assert table("loop/samples.csv")[0]["error"].startswith("ValueError: invalid literal")


def break_the_recorder(loop):
    loop._columns.stage_cells = None


def nest_ticks(loop):
    with loop.tick(), loop.tick():
        pass


@pytest.mark.parametrize("fault", [break_the_recorder, nest_ticks])
def test_a_fault_gives_one_warning_and_never_reaches_the_loop_or_passes(robot, capsys, fault):
    with record() as loop:
        robot.ticks(loop, 200)
        fault(loop)
        robot.ticks(loop, 1500)

    [warning] = capsys.readouterr().err.splitlines()
    assert "the loop goes on" in warning
    assert report()["verdict"] == "inconclusive"


def test_a_full_disk_gives_one_warning_and_never_reaches_the_loop_or_passes():
    _, stderr = run_program("fills_the_disk.py")
    [warning] = stderr.splitlines()
    assert "the loop goes on" in warning
    assert report()["verdict"] == "inconclusive"


def test_a_folder_that_cannot_be_made_gives_one_warning(robot, capsys):
    Path("file").touch()
    with vlaprof.record("file/loop", target_hz=50) as loop:
        robot.ticks(loop, 9)

    assert len(capsys.readouterr().err.splitlines()) == 1


@pytest.mark.parametrize(
    ("ending", "code"),
    [
        (SystemExit(1), INCONCLUSIVE),
        (ZeroDivisionError(), INCONCLUSIVE),
        (SystemExit(), PASS),
        (KeyboardInterrupt(), PASS),
    ],
    ids=repr,
)
def test_a_program_that_ends_in_failure_does_not_pass_and_ctrl_c_may(robot, ending, code):
    with pytest.raises(type(ending)), record() as loop:
        robot.ticks(loop, 200)
        raise ending

    run("check loop", code)


def test_stage_names_without_end_are_pooled(robot, capsys):
    with record() as loop:
        robot.ticks(loop, 200, lambda tick: robot.spend_in(tick, 5))

    assert len(capsys.readouterr().err.splitlines()) == 1
    assert len(table("loop/samples.csv")[0]) < 80
    assert report()["summary"][0]["further stages_ms_median"] == 5


def test_the_loops_thread_touches_no_file():
    stdout, _ = run_program("lists_touched_files.py")
    assert stdout == "[]\n"
    assert report()["summary"][0]["n_steps"] == 300


def test_a_run_is_never_overwritten(robot):
    with record() as loop:
        robot.ticks(loop, 300)
    before = read("loop/samples.csv")

    with pytest.raises(FileExistsError, match="never overwritten"), record():
        pass
    assert read("loop/samples.csv") == before


@pytest.mark.parametrize("name", ["tuning.json", "limit-settings.json"])
def test_the_recorder_keeps_out_of_a_searchs_folder(name):
    Path("loop").mkdir()
    Path("loop", name).write_text("{}")

    with pytest.raises(FileExistsError, match="never overwritten"), record():
        pass
    assert not Path("loop/run.json").exists()


def test_a_folder_can_be_read_while_it_is_written_and_survives_a_kill():
    with start_program("never_ends.py") as program:
        try:
            wait_until_written(300)
            run("check loop", INCONCLUSIVE)
            run("report loop")
        finally:
            program.kill()

    assert run_json("check loop --accept incomplete_run")["variants"][0]["n_steps"] == 300
