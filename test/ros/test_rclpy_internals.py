"""A failure here means that rclpy has changed something private. Update probloc_ros/ros/internals.py."""

import pytest

pytest.importorskip("rclpy")

from rclpy.lifecycle import LifecycleNode
from rclpy.parameter import Parameter
from rclpy.serialization import deserialize_message
from std_msgs.msg import String

from probloc_ros.ros import internals
from ros.harness import Graph

NO_TIMEOUT = 1e6  # s; a wait that is not ended fails at the test's time limit
pytestmark = pytest.mark.timeout(60, method="thread")


@pytest.fixture(scope="module")
def node():
    with Graph() as graph:
        yield graph.probe


@pytest.mark.parametrize("raw", [False, True])
def test_message_ends_a_wait_and_is_taken_without_an_executor(node, raw):
    waiter, topic = internals.WaitSet(node, node.create_guard_condition(print)), f"topic_{raw}"
    subscription = node.create_subscription(String, topic, print, 1, raw=raw)
    assert internals.take_message(subscription) is None
    publisher = node.create_publisher(String, topic, 1)
    while not publisher.get_subscription_count():
        waiter.wait([], 0.01)
    publisher.publish(String(data="hello"))
    waiter.wait([subscription], NO_TIMEOUT)
    message = internals.take_message(subscription)
    assert (deserialize_message(message, String) if raw else message).data == "hello"


def test_guard_ends_a_wait(node):
    guard = node.create_guard_condition(print)
    subscription = node.create_subscription(String, "silent", print, 1)
    guard.trigger()
    internals.WaitSet(node, guard).wait([subscription], NO_TIMEOUT)
    assert internals.take_message(subscription) is None


def test_undeclared_parameters_are_seen_and_the_state_machine_is_freed(node):
    other = LifecycleNode("other", context=node.context, parameter_overrides=[Parameter("stray", value=3)])
    assert internals.get_parameter_overrides(other)["stray"].value == 3
    other.destroy_node()
    internals.destroy_state_machine(other)
