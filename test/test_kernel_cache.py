"""A kernel returns its result in any state of the cache, with at most one log message."""

import logging
import os
import resource
import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest

from probloc_ros import jit


def double_number(number):
    return 2 * number


@pytest.fixture
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setattr(jit, "get_cache_directory", lambda: tmp_path / "cache")
    monkeypatch.setattr(jit, "_logged_levels", set())
    return tmp_path / "cache"


@pytest.fixture
def get_log_messages(caplog):
    caplog.set_level(logging.WARNING)
    return lambda: caplog.messages


def call_kernel():
    """Call the kernel as a new process would. Return whether it was a cache hit."""
    kernel = jit.kernel(double_number)
    assert kernel(21) == 42
    return bool(kernel.stats.cache_hits)


def test_new_kernel_can_call_one_that_was_loaded_from_the_cache(cache_directory, monkeypatch):
    assert not call_kernel()
    monkeypatch.setitem(globals(), "double_kernel", loaded := jit.kernel(double_number))
    assert (loaded(1), len(loaded.stats.cache_hits)) == (2, 1)
    assert jit.kernel(lambda number: double_kernel(number) + 1)(20) == 41  # noqa: F821


def zero_machine_code(data):
    return data[:1000] + bytes(1000) + data[2000:]


@pytest.mark.parametrize(
    ("suffix", "corrupt"),
    [("nbi", lambda _: b""), ("nbc", lambda _: b""), ("nbi", lambda data: data[:-20]), ("nbc", zero_machine_code)],
    ids=["empty index", "empty entry", "cut index", "hole in the entry"],
)
def test_corrupt_file_is_recompiled_once(cache_directory, get_log_messages, suffix, corrupt):
    assert [call_kernel(), call_kernel()] == [False, True]
    [path] = cache_directory.rglob(f"*.{suffix}")
    path.write_bytes(corrupt(path.read_bytes()))
    assert [call_kernel(), call_kernel()] == [False, True]
    [line] = get_log_messages()
    assert str(cache_directory) in line


@contextmanager
def limit_file_size(size):
    """Limit files to `size` bytes, to simulate a full disk."""
    handler, limits = signal.signal(signal.SIGXFSZ, signal.SIG_IGN), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


def test_full_disk_recompiles_until_space_is_available(cache_directory, get_log_messages):
    with limit_file_size(2000):
        assert [call_kernel(), call_kernel()] == [False, False]
    assert [call_kernel(), call_kernel()] == [False, True]
    [line] = get_log_messages()
    assert "cannot be written" in line


def test_unwritable_directory_recompiles_every_time(cache_directory, get_log_messages):
    cache_directory.write_text("")  # Unlike a missing permission, this stops root too.
    assert [call_kernel(), call_kernel()] == [False, False]
    assert len(get_log_messages()) == 1


CALLER = """
from probloc_ros.jit import kernel
from package import callee, constants

@kernel
def compute_sum():
    return callee.get_value() + constants.OFFSET

print(compute_sum(), len(compute_sum.stats.cache_hits))
"""


def test_editing_a_callee_or_constant_in_another_file_recompiles_the_caller(tmp_path):
    (package := tmp_path / "package").mkdir()
    (package / "caller.py").write_text(CALLER)

    def run_caller(value, offset, docstring="Text."):
        callee = f"from probloc_ros.jit import kernel\n@kernel\ndef get_value():\n '{docstring}'\n return {value}"
        (package / "callee.py").write_text(callee)
        (package / "constants.py").write_text(f"OFFSET = {offset}")
        command = [sys.executable, "-B", "-c", "import package.caller"]
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).split()

    assert run_caller(1, 10) == ["11", "0"]
    assert run_caller(1, 10, "Other text.") == ["11", "1"]
    assert run_caller(2, 10) == ["12", "0"]
    assert run_caller(2, 20) == ["22", "0"]
