"""These tests need the `vlaprof` command on the PATH. `cargo test --release` runs them with the one it has built."""

import gc
import shutil

import pytest
from robot import Robot

pytest.register_assert_rewrite("support")


def pytest_configure():
    if shutil.which("vlaprof") is None:
        raise pytest.UsageError("vlaprof is not on the PATH; run `cargo test --release pytest`, which puts it there")


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")


@pytest.fixture
def robot(monkeypatch):
    callbacks = list(gc.callbacks)
    yield Robot(monkeypatch.setattr)
    gc.callbacks[:] = callbacks
    gc.enable()
