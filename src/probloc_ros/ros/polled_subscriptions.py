"""Subscriptions that are polled instead of being served by the executor.

rclpy's executor spends about a millisecond on each message, far more than reading it takes. These subscriptions
are hidden from it, so that /tf and /clock can queue up in the middleware until a scan needs them.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from time import time
from typing import Any

from rclpy.callback_groups import CallbackGroup
from rclpy.exceptions import InvalidHandle
from rclpy.node import Node
from rclpy.qos import QoSProfile
from rclpy.subscription import Subscription
from rosgraph_msgs.msg import Clock

from probloc_ros.ros import internals


class _DisabledCallbackGroup(CallbackGroup):
    def can_execute(self, entity: object) -> bool:
        return False

    def beginning_execution(self, entity: object) -> bool:
        return False

    def ending_execution(self, entity: object) -> None:
        pass


class PolledSubscriptions:
    """Creates polled subscriptions and waits on them. Only `wake` may be called from a second thread."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self._callback_group = _DisabledCallbackGroup()
        self._guard = node.create_guard_condition(lambda: None, self._callback_group)
        self._wait_set = internals.WaitSet(node, self._guard)
        self._clocks = [subscription for subscription in node.subscriptions if subscription.msg_type is Clock]
        for subscription in self._clocks:
            for entity in (subscription, *subscription.event_handlers):  # A handler would wake for unread data too.
                entity.callback_group = self._callback_group

    def subscribe(self, message_type: type, topic: str, qos: QoSProfile | int, raw: bool = False) -> Subscription:
        """Create a subscription to read with `take_messages`, which gives bytes if it is `raw`."""
        return self._node.create_subscription(
            message_type, topic, lambda _: None, qos, callback_group=self._callback_group, raw=raw
        )

    def wait(self, subscriptions: Sequence[Subscription], timeout: float) -> None:
        """Block until one of `subscriptions` has a message, `wake` is called or `timeout` seconds pass."""
        self._wait_set.wait(subscriptions, timeout)

    def wake(self) -> None:
        """End the current wait, or else the next."""
        self._guard.trigger()

    def get_time(self) -> float:
        """Return the node's time in seconds, after processing queued /clock messages."""
        if not self._clocks and not self._node.get_clock().ros_time_is_active:
            return time()  # avoids constructing rclpy's Time objects
        with suppress(InvalidHandle):  # use_sim_time has been switched off.
            for subscription in self._clocks:
                for message in take_messages(subscription):
                    subscription.callback(message)
        return float(self._node.get_clock().now().nanoseconds * 1e-9)


def take_messages(subscription: Subscription) -> Iterator[Any]:
    """Yield the queued messages, oldest first. The count is limited to the queue depth, so the call always ends."""
    for _ in range(subscription.qos_profile.depth):
        if (message := internals.take_message(subscription)) is None:
            return
        yield message
