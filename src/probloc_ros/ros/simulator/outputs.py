"""The publishers of the simulator node."""

from collections import deque
from math import dist

import numpy as np
from geometry_msgs import msg as geometry
from nav_msgs.msg import OccupancyGrid, Odometry, Path
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import LaserScan, PointCloud2
from tf2_msgs.msg import TFMessage
from visualization_msgs.msg import MarkerArray

from probloc_ros.geometry.pose import Pose
from probloc_ros.ros import cdr, messages, qos, shapes
from probloc_ros.settings.simulator import SimulatorNodeSettings
from probloc_ros.simulation.cloud_sensor import get_cloud_fields
from probloc_ros.simulation.crowd import PERSON_RADIUS
from probloc_ros.simulation.motion import ROBOT_RADIUS
from probloc_ros.simulation.run import Simulation, Step
from probloc_ros.simulation.ticks import MAP, Tick, make_mount_transform

TRUTH = QoSProfile(depth=1000, durability=DurabilityPolicy.TRANSIENT_LOCAL)  # A scorer may connect late.
_PATH_SPACING = 0.1  # m between poses
_MAX_PATH_POSES = 2000
_CLUTTER = (0.8, 0.2, 0.7, 1.0)
_GLASS = (0.2, 0.75, 0.9, 1.0)
_PEOPLE = (0.95, 0.6, 0.1, 1.0)
_ROBOT = (0.1, 0.6, 0.3, 0.6)


class Outputs:
    """Publishes the map and the mount on construction, and everything else on each tick."""

    def __init__(self, node: Node, simulation: Simulation, settings: SimulatorNodeSettings, stamp: float) -> None:
        publisher = node.create_publisher
        self._clock = settings.publish_clock and publisher(Clock, "/clock", 10)
        self._command = settings.publish_cmd_vel and publisher(geometry.Twist, "cmd_vel", 10)
        self._tf = publisher(TFMessage, "/tf", qos.TF)
        self._odometry = publisher(Odometry, "odom", 50)
        is_planar = settings.sensor == "lidar"
        self._sensor = publisher(LaserScan, "scan", 10) if is_planar else publisher(PointCloud2, "points", 10)
        has_measurements = simulation.settings.tags or simulation.settings.radio_sigma
        self._measurements = has_measurements and publisher(geometry.PoseWithCovarianceStamped, "pose_measurement", 10)
        self._truth = publisher(geometry.PoseStamped, "true_pose", TRUTH)
        self._path = publisher(Path, "true_path", 1)
        self._markers = publisher(MarkerArray, "clutter", qos.LATCHED)
        self._path_poses: deque[Pose] = deque(maxlen=_MAX_PATH_POSES)
        self._has_published_markers = False
        header = messages.build_header(0.0, MAP)
        self._static_markers = [
            shapes.build_lines(simulation.site.clutter.ends, 0.06, _CLUTTER, header=header, ns="clutter"),
            shapes.build_lines(simulation.glass.ends, 0.08, _GLASS, header=header, ns="glass"),
        ]
        publisher(TFMessage, "/tf_static", qos.TF_STATIC).publish(
            messages.builder.build_tf(make_mount_transform(simulation.settings, stamp))
        )
        publisher(OccupancyGrid, "map", qos.LATCHED).publish(messages.build_occupancy_grid(stamp, MAP, simulation.map))

    def publish(self, tick: Tick) -> None:
        """Publish the clock, the motion, and the scan if there is one."""
        if self._clock:
            self._clock.publish(Clock(clock=messages.build_time(tick.velocity.stamp)))
        if self._command:
            self._command.publish(messages.builder.build_twist(tick.velocity))
        self._tf.publish(messages.builder.build_tf(tick.odometry))
        if self._odometry.get_subscription_count():
            self._odometry.publish(messages.builder.build_odometry(tick.odometry, tick.velocity))
        if tick.completed_step:
            if cloud := tick.completed_step.cloud:
                self._sensor.publish(messages.build_point_cloud(cloud.stamp, cloud.frame, get_cloud_fields(cloud)))
            else:
                self._sensor.publish(messages.build_laser_scan(tick.completed_step.observation.scan))
            if self._measurements:
                for stamp, pose, covariance, _ in tick.completed_step.measurements:
                    self._measurements.publish(messages.build_pose_with_covariance(stamp, MAP, pose, covariance))
            self._publish_truth(tick.completed_step)

    def _publish_truth(self, step: Step) -> None:
        stamp = step.observation.scan.stamp
        truth = step.truth
        self._truth.publish(messages.builder.build_pose_stamped(stamp, MAP, truth))
        if not self._path_poses or dist(truth[:2], self._path_poses[-1][:2]) >= _PATH_SPACING:
            self._path_poses.append(truth)
        if self._path.get_subscription_count():
            self._path.publish(cdr.serialize_path(stamp, MAP, np.array(self._path_poses).T))
        if self._markers.get_subscription_count() or not self._has_published_markers:
            self._has_published_markers = True
            header = messages.build_header(0.0, MAP)
            people = shapes.build_spheres(step.people, PERSON_RADIUS, _PEOPLE, header=header, ns="people")
            robot = shapes.build_disc(truth.x, truth.y, ROBOT_RADIUS, _ROBOT, header=header, ns="robot")
            self._markers.publish(MarkerArray(markers=[*self._static_markers, people, robot]))
