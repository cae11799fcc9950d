"""Waiting for devices, with stand-ins for torch and JAX."""

import sys
from types import SimpleNamespace
from unittest.mock import MagicMock

import pytest
from vlaprof._layers import device_time_us
from vlaprof._step_clock import StepClock


@pytest.fixture
def cuda(monkeypatch):
    cuda = MagicMock()
    cuda.device_count.return_value = 8
    cuda.memory_reserved.side_effect = lambda card: card == 3
    cuda.is_current_stream_capturing.return_value = False
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(cuda=cuda))
    return cuda


def test_the_cards_are_found_before_the_clock_starts(cuda):
    clock = StepClock()
    cuda.reset_mock()
    clock.lap()
    cuda.memory_reserved.assert_not_called()
    cuda.synchronize.assert_called_once_with(3)


def test_nothing_waits_while_a_graph_is_captured(cuda):
    cuda.is_current_stream_capturing.return_value = True
    StepClock().lap()
    cuda.synchronize.assert_not_called()


@pytest.mark.parametrize("backends", [{}, {"cpu": object()}])
def test_jax_is_asked_only_once_it_has_started(monkeypatch, backends):
    jax = MagicMock()
    monkeypatch.setitem(sys.modules, "jax", jax)
    monkeypatch.setitem(sys.modules, "jax._src.xla_bridge", SimpleNamespace(_backends=backends))
    StepClock()
    assert jax.live_arrays.called == bool(backends)


def test_the_device_time_of_an_older_torch_is_read():
    assert device_time_us(SimpleNamespace(cuda_time_total=7)) == 7
