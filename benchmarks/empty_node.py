"""The baseline of the node benchmarks: an rclpy node that receives each message and discards it."""

from contextlib import suppress

import rclpy
from geometry_msgs.msg import PoseArray
from nav2_msgs.msg import ParticleCloud
from rclpy.executors import ExternalShutdownException
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import LaserScan, PointCloud2
from tf2_msgs.msg import TFMessage

if __name__ == "__main__":
    rclpy.init()
    node = rclpy.create_node("empty")
    node.create_subscription(LaserScan, "scan", lambda _: None, qos_profile_sensor_data)
    node.create_subscription(PointCloud2, "points", lambda _: None, 2)
    node.create_subscription(TFMessage, "/tf", lambda _: None, 100)
    node.create_subscription(PoseArray, "particles", lambda _: None, 1, raw=True)
    node.create_subscription(ParticleCloud, "particle_cloud", lambda _: None, qos_profile_sensor_data, raw=True)
    with suppress(KeyboardInterrupt, ExternalShutdownException):
        rclpy.spin(node)
