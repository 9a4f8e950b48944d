"""The heartbeat that tells Nav2's lifecycle manager that a node is alive."""

import threading
import time
from uuid import uuid4

from rclpy.node import Node

from probloc_ros.ros import messages, qos
from probloc_ros.ros.running import start_thread

try:
    from bond.msg import Status
except ImportError:
    Status = None

_TIMEOUT = 4.0  # s; the manager's default


class Bond:
    """Publishes from its own thread and clock, so that neither a paused simulation nor a busy node stops it."""

    def __init__(self, node: Node) -> None:
        self._name = node.get_name()
        self._publisher = Status and node.create_publisher(Status, "bond", 5)
        self._thread: threading.Thread | None = None
        self._stop_requested = threading.Event()
        self.period = 0.0

    def set_period(self, period: float) -> None:
        """Start the heartbeat, or change its `period` in seconds. A period of 0 or less ends the bond."""
        self.period = period
        if period <= 0:
            self.stop()
        elif self._publisher and not self._thread:
            self._stop_requested.clear()
            self._thread = start_thread(self._publish_heartbeats, "bond")

    def stop(self) -> None:
        """Stop the heartbeat, after a final message with `active` false."""
        if self._thread:
            self._stop_requested.set()
            self._thread.join()
            self._thread = None

    def _publish_heartbeats(self) -> None:
        status = Status(id=self._name, instance_id=str(uuid4()), active=True, heartbeat_timeout=_TIMEOUT)
        while True:
            status.header.stamp = messages.build_time(time.monotonic())
            status.heartbeat_period = self.period
            self._publisher.publish(status)
            if not status.active:
                self._publisher.wait_for_all_acked(qos.FINAL_ACK_TIMEOUT)
                return
            status.active = not self._stop_requested.wait(max(self.period, 0.01))
