"""Compiles in several processes, because numba compiles one kernel at a time. The kernel cache joins the results."""

import os
import subprocess
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from pkgutil import resolve_name
from threading import Thread

from numba.core import event

from probloc_ros.jit import check_cache_directory


def compile_in_parallel(own_task: Callable[[], None], other_tasks: Sequence[Callable[[], None]]) -> None:
    """Run `own_task`. If that compiles a kernel, run the module-level `other_tasks` on the other cores meanwhile.

    Their failure is ignored: the caller then compiles the same kernels when it needs them, and gets any error itself.
    """
    launcher = _Launcher(other_tasks)
    try:
        with event.install_listener("numba:compile", launcher):
            own_task()
        for process in launcher.processes:
            process.wait()
    finally:
        for process in launcher.processes:
            with process:
                process.kill()


class _Launcher(event.Listener):  # type: ignore[misc]
    """numba raises this event only for a kernel that is not in the cache."""

    def __init__(self, tasks: Sequence[Callable[[], None]]) -> None:
        self._tasks = tasks
        self.processes: list[subprocess.Popen[bytes]] = []

    def on_start(self, _: object) -> None:
        tasks, self._tasks = self._tasks, ()
        core_count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        count = min(core_count - 1, len(tasks))
        with suppress(OSError):
            check_cache_directory()
            for index in range(count):
                self.processes.append(_start_process(tasks[index::count]))

    def on_end(self, _: object) -> None:
        pass


def _start_process(tasks: Sequence[Callable[[], None]]) -> subprocess.Popen[bytes]:
    command = [sys.executable, "-m", __name__, *(f"{task.__module__}:{task.__name__}" for task in tasks)]
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    null = subprocess.DEVNULL
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=null, stderr=null, env=environment)


def _exit_with_parent() -> None:
    os.read(0, 1)
    os._exit(0)


if __name__ == "__main__":
    Thread(target=_exit_with_parent, daemon=True).start()
    for name in sys.argv[1:]:
        resolve_name(name)()
    os._exit(0)  # Freeing the compiler's objects takes seconds.
