"""The thread that owns the filter. Other threads queue work for it, so that no state needs a lock."""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from queue import SimpleQueue
from typing import TypeVar

from rclpy.subscription import Subscription

from probloc_ros.ros.polled_subscriptions import PolledSubscriptions
from probloc_ros.ros.running import start_thread

Result = TypeVar("Result")
SpinOnce = Callable[[], tuple[Sequence[Subscription], float]]  # returns the subscriptions to wait on, and a timeout
_CALL_TIMEOUT = 0.8  # s. A step that compiles must hold up neither a transition nor the end of the process.


class WorkerThread:
    """Runs the queued actions in order, between calls of `spin_once`."""

    def __init__(self, poller: PolledSubscriptions) -> None:
        self._poller = poller
        self._stopped = False
        self._actions: deque[Callable[[], object]] = deque()

    def start(self, spin_once: SpinOnce) -> None:
        """Start the thread."""
        self._thread = start_thread(lambda: self._run_loop(spin_once), "scans")

    def call(self, action: Callable[[], object]) -> None:
        """Queue `action`, and wait up to `_CALL_TIMEOUT` for it to finish."""
        done = threading.Event()
        self._actions += action, done.set
        self._poller.wake()
        done.wait(_CALL_TIMEOUT)

    def call_blocking(self, function: Callable[[], Result]) -> Result:
        """Queue `function`, and return its result without a timeout."""
        results = SimpleQueue[Result]()
        self.call(lambda: results.put(function()))
        return results.get()

    def stop(self) -> None:
        """End the thread."""
        self._stopped = True
        self._poller.wake()
        self._thread.join(_CALL_TIMEOUT)

    def _run_loop(self, spin_once: SpinOnce) -> None:
        while not self._stopped:
            while self._actions:
                self._actions.popleft()()
            self._poller.wait(*spin_once())
