"""The analysis of a GPU's trace, on small traces whose answers can be counted by hand."""

import pytest
from vlaprof._gpu_causes import card_time, gpu_causes


def event(category, name, start_us, duration_us):
    return {"cat": category, "name": name, "ts": start_us, "dur": duration_us}


def trace(count, period_us, kernel_us, name="relu", waits=False):
    events = []
    for start_us in range(0, count * period_us, period_us):
        events += [
            event("cuda_runtime", "cudaLaunchKernel", start_us - 5, 4),
            event("kernel", name, start_us, kernel_us),
        ]
        events += [event("cuda_runtime", "cudaStreamSynchronize", start_us, kernel_us + 2)] * waits
    return events


def costs_ms(events, usual_ms, has_tf32=True):
    return {cause.code: cause.cost_ms for cause in gpu_causes(card_time(events), usual_ms, has_tf32, None)}


def test_overlapping_streams_count_once():
    events = [event("kernel", "a", 0, 1000), event("kernel", "b", 200, 300), event("gpu_memcpy", "c", 3000, 500)]
    card = card_time([*events, event("cpu_op", "aten::mm", 0, 9000)])
    assert (card.busy_ms, card.idle_ms) == (1.5, 2)
    assert card_time([event("cpu_op", "aten::mm", 0, 9000)]) is None


def test_a_card_that_is_kept_busy_has_no_cause():
    assert costs_ms(trace(101, 100, 95), usual_ms=10.2) == {}


def test_gaps_are_the_hosts_unless_it_waited_for_the_card():
    assert costs_ms(trace(101, 100, 20), usual_ms=11) == {"host_bound": pytest.approx(8)}
    assert costs_ms(trace(101, 100, 20, waits=True), usual_ms=11) == {"device_waits": pytest.approx(8)}


def test_gaps_that_only_the_profiler_made_do_not_count():
    assert costs_ms(trace(101, 100, 20), usual_ms=2.2) == {}


def test_float32_is_a_cause_only_on_a_card_that_could_do_better():
    events = trace(10, 1000, 990, name="ampere_sgemm_128x64_tn")
    assert costs_ms(events, usual_ms=10) == {"precision": pytest.approx(9.9)}
    assert costs_ms(events, usual_ms=10, has_tf32=False) == {}
