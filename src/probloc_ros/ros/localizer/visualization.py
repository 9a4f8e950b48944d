"""The outputs for RViz. Each is built only while it has a subscriber."""

from collections import deque
from math import dist, inf
from time import monotonic

import numpy as np
from geometry_msgs.msg import PoseArray
from nav_msgs.msg import Path
from rclpy.node import Node
from sensor_msgs.msg import LaserScan, PointCloud2
from visualization_msgs.msg import MarkerArray

from probloc_ros.arrays import Bools
from probloc_ros.geometry.pose import Pose
from probloc_ros.integrity.estimate import Estimate
from probloc_ros.integrity.health import LocalizationStatus
from probloc_ros.models.beams import compute_endpoints
from probloc_ros.models.scan import Observation, Scan
from probloc_ros.ros import cdr, messages, qos
from probloc_ros.ros.localizer.estimator import Estimator
from probloc_ros.ros.localizer.markers import build_hypothesis_markers

try:
    from nav2_msgs.msg import ParticleCloud
except ImportError:
    ParticleCloud = None

_PATH_SPACING = 0.1  # m between poses
_MAX_PATH_POSES = 2000
_PERIOD = 0.2  # s between updates of the markers and the path


class VisualizationPublisher:
    """Particles, the points used, unexplained beams, hypotheses and the path so far."""

    def __init__(self, node: Node) -> None:
        self._particles = node.create_publisher(PoseArray, "particles", 1)
        self._cloud = ParticleCloud and node.create_publisher(ParticleCloud, "particle_cloud", qos.SENSOR)
        self._unexplained = node.create_publisher(LaserScan, "scan_unexplained", 5)
        self._used = node.create_publisher(PointCloud2, "points_used", 5)
        self._hypotheses = node.create_publisher(MarkerArray, "hypotheses", 1)
        self._path = node.create_publisher(Path, "path", 1)
        self.path: deque[Pose] = deque(maxlen=_MAX_PATH_POSES)
        self._periodic_time = -inf

    def publish_scan(self, estimator: Estimator, estimate: Estimate, observation: Observation) -> None:
        """Extend the path, and publish the particles and the points of one scan."""
        assert estimator.localizer
        localizer = estimator.localizer
        settings = estimator.settings
        stamp = estimate.stamp
        pose = estimate.pose
        frame = settings.global_frame_id
        is_followed = estimator.map_to_odom.is_following and estimate.state != "lost"
        if pose and is_followed and (not self.path or dist(pose[:2], self.path[-1][:2]) >= _PATH_SPACING):
            self.path.append(pose)
        if self._particles.get_subscription_count():
            self._particles.publish(cdr.serialize_pose_array(stamp, frame, localizer.particles()[0]))
        if self._cloud and self._cloud.get_subscription_count():
            self._cloud.publish(cdr.serialize_particle_cloud(stamp, frame, *localizer.particles()))
        if self._used.get_subscription_count():
            x, y = compute_endpoints(localizer.calibrated() or observation)
            columns = {"x": x, "y": y, "z": np.zeros(len(x)), "intensity": localizer.unexplained()}
            used = {name: column[np.isfinite(x + y)] for name, column in columns.items()}
            self._used.publish(messages.build_point_cloud(stamp, settings.base_frame_id, used))
        is_cloud = observation.scan.overhead is not None  # Its rays do not lie in the sensor's frame.
        if self._unexplained.get_subscription_count() and not is_cloud:
            self._unexplained.publish(
                messages.build_laser_scan(_select_rays(observation.scan, localizer.unexplained()))
            )

    def publish_periodic(self, estimator: Estimator, status: LocalizationStatus) -> None:
        """Publish the markers and the path if they are due. The markers also show a state that no scan caused."""
        estimate = estimator.estimate
        if not estimate or not estimator.localizer or monotonic() - self._periodic_time < _PERIOD:
            return
        self._periodic_time = monotonic()
        frame = estimator.settings.global_frame_id
        if self._hypotheses.get_subscription_count():
            self._hypotheses.publish(
                build_hypothesis_markers(estimate, estimator.localizer.hypotheses(), status, frame)
            )
        if self._path.get_subscription_count():
            self._path.publish(cdr.serialize_path(estimate.stamp, frame, np.array(self.path).reshape(-1, 3).T))


def _select_rays(scan: Scan, rays: Bools) -> Scan:
    """Return `scan` with inf outside `rays`, and with no value that is NaN or overflows a float32."""
    names = ("angle_min", "angle_increment", "range_min", "range_max", "time_increment")
    numbers = {name: float(np.clip(np.nan_to_num(getattr(scan, name)), -1e9, 1e9)) for name in names}
    return scan._replace(ranges=np.where(rays & np.isfinite(scan.ranges), scan.ranges, inf), **numbers)  # type: ignore[arg-type]
