"""Everything that the nodes use of rclpy beyond its public interface. test_rclpy_internals.py tests each one."""

from collections.abc import Mapping, Sequence
from typing import Any

from rclpy.guard_condition import GuardCondition
from rclpy.impl.implementation_singleton import rclpy_implementation
from rclpy.lifecycle import LifecycleNode
from rclpy.node import Node
from rclpy.subscription import Subscription

_MAX_SUBSCRIPTIONS = 256


class WaitSet:
    """An rcl wait set, used without an executor."""

    def __init__(self, node: Node, guard: GuardCondition) -> None:
        self._guard = guard
        self._set = rclpy_implementation.WaitSet(_MAX_SUBSCRIPTIONS, 1, 0, 0, 0, 0, node.context.handle)

    def wait(self, subscriptions: Sequence[Subscription], timeout: float) -> None:
        """Block until one of `subscriptions` has a message, the guard is triggered or `timeout` seconds pass."""
        self._set.clear_entities()
        self._set.add_guard_condition(self._guard.handle)
        for subscription in subscriptions:
            self._set.add_subscription(subscription.handle)
        self._set.wait(max(round(timeout * 1e9), 0))


def take_message(subscription: Subscription) -> Any:
    """Return the oldest queued message (bytes for a raw subscription), or None."""
    with subscription.handle:
        taken = subscription.handle.take_message(subscription.msg_type, subscription.raw)
    return taken and taken[0]


def get_parameter_overrides(node: Node) -> Mapping[str, Any]:
    """Return the parameters that the node was started with, declared or not."""
    overrides: Mapping[str, Any] = node._parameter_overrides
    return overrides


def destroy_state_machine(node: LifecycleNode) -> None:
    """Destroy the lifecycle state machine, which `destroy_node` leaks together with DDS's shared memory."""
    node._state_machine.destroy_when_not_in_use()
