"""Subscribes to a lidar or depth camera with whichever type its topic turns out to carry."""

from functools import cache
from threading import Thread
from typing import Any

from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy
from rclpy.subscription import Subscription
from sensor_msgs.msg import LaserScan, MultiEchoLaserScan, PointCloud2

from probloc_ros.io.cloud_messages import warm_up_decoding
from probloc_ros.preprocessing.cloud_projection import warm_up_clouds
from probloc_ros.ros import qos
from probloc_ros.ros.polled_subscriptions import PolledSubscriptions
from probloc_ros.ros.running import start_thread

_MESSAGE_TYPES = {
    f"sensor_msgs/msg/{message_type.__name__}": message_type
    for message_type in (LaserScan, MultiEchoLaserScan, PointCloud2)
}
_CLOUD_DEPTH = 2  # Each is megabytes.


def match_publishers(node: Node, poller: PolledSubscriptions, topic: str, subscription: Subscription) -> Subscription:
    """Return `subscription` if it matches a publisher of `topic`, and otherwise a raw one that replaces it."""
    publishers = node.get_publishers_info_by_topic(subscription.topic_name)
    publishers = [publisher for publisher in publishers if publisher.topic_type in _MESSAGE_TYPES]
    if not publishers or any(_is_compatible(subscription, publisher) for publisher in publishers):
        return subscription
    message_type = _MESSAGE_TYPES[publishers[0].topic_type]
    if message_type is PointCloud2 and not _are_cloud_kernels_ready():
        return subscription
    node.get_logger().info(f'Taking {message_type.__name__} from "{subscription.topic_name}".')
    profile = qos.SENSOR
    if message_type is PointCloud2:
        # A cloud is sent in many fragments, and with best effort the loss of any one loses it all.
        is_reliable = all(publisher.qos_profile.reliability == ReliabilityPolicy.RELIABLE for publisher in publishers)
        reliability = ReliabilityPolicy.RELIABLE if is_reliable else ReliabilityPolicy.BEST_EFFORT
        profile = QoSProfile(depth=_CLOUD_DEPTH, reliability=reliability)
    node.destroy_subscription(subscription)
    return poller.subscribe(message_type, topic, profile, raw=True)


def _are_cloud_kernels_ready() -> bool:
    """They may need compiling, which must delay neither another lidar nor `localized`."""
    return not _start_cloud_warm_up().is_alive()


@cache
def _start_cloud_warm_up() -> Thread:
    def warm_up() -> None:
        warm_up_decoding()
        warm_up_clouds()

    return start_thread(warm_up, "clouds")


def _is_compatible(subscription: Subscription, publisher: Any) -> bool:
    is_too_strict = (
        subscription.qos_profile.reliability == ReliabilityPolicy.RELIABLE != publisher.qos_profile.reliability
    )
    return _MESSAGE_TYPES[publisher.topic_type] is subscription.msg_type and not is_too_strict
