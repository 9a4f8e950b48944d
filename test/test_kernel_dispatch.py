"""Kernels that call kernels, and compilation in several processes."""

import os
import subprocess
import sys

import numpy as np
import pytest
from numba.core import event

from probloc_ros.jit import kernel, outlined_kernel

TASKS = """
from probloc_ros.jit import kernel

@kernel
def add_one(number):
    return number + 1

@kernel
def add_two(number):
    return number + 2

def run_own_task():
    add_one(1)

def run_other_task():
    add_two(1)

def run_failing_task():
    raise ValueError
"""
MAIN = """
from probloc_ros.jit_parallel import compile_in_parallel
from tasks import *

compile_in_parallel(run_own_task, [run_other_task, run_failing_task])
print(add_two(1), len(add_two.stats.cache_hits))
"""


@outlined_kernel
def get_element(values, index):
    if index < 0:
        raise IndexError
    return values[index]


@kernel
def add_elements(values, index):
    return get_element(values, 0) + get_element(values, 1) + get_element(values, index)


def test_callee_is_compiled_once_for_all_constants_and_can_raise(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    with event.install_recorder("numba:compile") as recorder:
        assert add_elements(np.array([1.0, 2.0, 4.0]), 2) == 7
    names = [each.data["dispatcher"].py_func.__name__ for _, each in recorder.buffer if each.is_start]
    assert names == ["add_elements", "get_element"]
    assert len(list(tmp_path.rglob("*.nbc"))) == 1
    with pytest.raises(IndexError):
        add_elements(np.zeros(2), -1)


def test_other_process_fills_the_cache_if_there_is_another_core(tmp_path):
    (tmp_path / "tasks.py").write_text(TASKS)
    environment = {**os.environ, "NUMBA_CACHE_DIR": str(tmp_path)}
    output = subprocess.check_output([sys.executable, "-c", MAIN], cwd=tmp_path, env=environment, text=True)
    assert output.split() == ["3", "1" if len(os.sched_getaffinity(0)) > 1 else "0"]
