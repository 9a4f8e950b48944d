"""Compiles the filter and prepares maps on a thread, so that no transition, heartbeat or scan waits for either."""

import gc
from collections.abc import Callable
from queue import SimpleQueue
from typing import Any, NamedTuple

from numba.core import event

from probloc_ros.errors import InputError
from probloc_ros.io.saved_pose import compute_map_checksum
from probloc_ros.localizer.warm_up import warm_up
from probloc_ros.maps.prepared import PreparedMap
from probloc_ros.maps.world import Map
from probloc_ros.ros.running import start_thread


class ReadyMap(NamedTuple):
    """A map to localize on."""

    prepared: PreparedMap
    checksum: str
    name: str  # of the file, topic or service that it came from


Job = tuple[str, Callable[[], Map], Callable[[ReadyMap | InputError], None]]


class MapPreparer:
    """Runs one thread for the life of the node."""

    def __init__(self, logger: Any, on_delivery: Callable[[], None]) -> None:
        self._logger = logger
        self._on_delivery = on_delivery
        self._jobs = SimpleQueue[Job]()
        self.is_compiling = False
        start_thread(self._run_jobs, "maps")

    def prepare_map(self, name: str, load: Callable[[], Map], deliver: Callable[[ReadyMap | InputError], None]) -> None:
        """Pass the prepared map, or the error, to `deliver`. A job that has not begun is replaced by the next."""
        self._jobs.put((name, load, deliver))

    def _run_jobs(self) -> None:
        gc.freeze()
        with event.install_listener("numba:compile", _CompileListener(self._log_compilation)):
            warm_up()
        self.is_compiling = False
        self._logger.info("The filter is ready.")  # replay.launch.py waits for this line.
        _freeze_heap()
        while True:
            self._run_newest_job()
            self._on_delivery()

    def _run_newest_job(self) -> None:
        name, load, deliver = self._jobs.get()
        while not self._jobs.empty():
            name, load, deliver = self._jobs.get()
        try:
            source = load()
            deliver(ReadyMap(PreparedMap(source), compute_map_checksum(source), name))
        except InputError as error:
            deliver(error)

    def _log_compilation(self) -> None:
        if not self.is_compiling:
            self.is_compiling = True
            self._logger.info("Compiling the filter, which delays the first pose. Later starts use the cache.")


class _CompileListener(event.Listener):
    """numba raises this event only for a kernel that is not in the cache."""

    def __init__(self, action: Callable[[], None]) -> None:
        self._action = action
        self._depth = 0

    def on_start(self, _: object) -> None:
        if not self._depth:
            _freeze_heap()
        self._depth += 1
        self._action()

    def on_end(self, _: object) -> None:
        self._depth -= 1


def _freeze_heap() -> None:
    """A full collection stops every thread, the heartbeat's too, for as long as it takes to walk all of numba."""
    gc.collect()
    gc.freeze()
