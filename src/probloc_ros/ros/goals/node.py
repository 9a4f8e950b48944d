"""Infers the room, the route and the goal from any localizer that has nav2_amcl's outputs."""

from collections import deque

import numpy as np
from geometry_msgs.msg import PoseWithCovarianceStamped
from nav_msgs.msg import Odometry
from rclpy.clock import Clock, ClockType
from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy
from std_srvs.srv import Empty

from probloc_ros.errors import InputError
from probloc_ros.geometry.pose import Pose
from probloc_ros.geometry.se3 import to_se2
from probloc_ros.goals.tracker import GoalEstimate, GoalTracker
from probloc_ros.io.goal_files import load_agenda
from probloc_ros.io.messages import normalize_frame_id, parse_odometry, to_seconds
from probloc_ros.resources import share_path
from probloc_ros.ros import qos
from probloc_ros.ros.goals.outputs import Outputs
from probloc_ros.ros.parameters import LiveSettings
from probloc_ros.ros.polled_subscriptions import PolledSubscriptions, take_messages
from probloc_ros.settings.goals import GoalNodeSettings

try:
    from nav2_msgs.msg import ParticleCloud
except ImportError:
    ParticleCloud = None

_PUBLISH_PERIOD = 0.2  # s between outputs
_MAX_ODOMETRY_GAP = 0.25  # s
_NORMAL_SAMPLES = np.random.default_rng(0).standard_normal((2, 64))
_NORMAL_SAMPLES = np.hstack([_NORMAL_SAMPLES, -_NORMAL_SAMPLES])  # Their mean is exactly 0.


class GoalsNode(Node):
    """Each pose updates the posterior. Room probabilities come from the particles, or else the pose's covariance."""

    def __init__(self) -> None:
        super().__init__("goals")
        self._settings = settings = LiveSettings(self, GoalNodeSettings()).value
        if bool(settings.rooms_file) != bool(settings.goals_file):
            raise InputError("rooms_file and goals_file belong together. Give both.")
        rooms = settings.rooms_file or share_path("maps/office_rooms.json")
        agenda = load_agenda(rooms, settings.goals_file or share_path("maps/office_goals.json"))
        self._tracker = GoalTracker(agenda, settings)
        self._outputs = Outputs(self, self._tracker, settings.global_frame_id)
        poller = PolledSubscriptions(self)
        self._pending_update: tuple[float, GoalEstimate, float] | None = None  # stamp, belief, and the pose's variance
        self._odometry_history: deque[tuple[float, Pose]] = deque(maxlen=200)
        self._get_time = poller.get_time

        latest_only = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)
        queued = QoSProfile(depth=200, reliability=ReliabilityPolicy.BEST_EFFORT)
        self._cloud = ParticleCloud and poller.subscribe(ParticleCloud, "particle_cloud", latest_only)
        self._odometry = settings.odom_topic and poller.subscribe(Odometry, settings.odom_topic, queued)
        self.create_subscription(PoseWithCovarianceStamped, "amcl_pose", self._on_pose, qos.LATCHED)
        self.create_service(Empty, "reset_goals", self._on_reset)
        self.create_timer(_PUBLISH_PERIOD, self._publish, clock=Clock(clock_type=ClockType.STEADY_TIME))

    def _on_pose(self, message: PoseWithCovarianceStamped) -> None:
        stamp = to_seconds(message.header.stamp) or self._get_time()
        position = message.pose.pose.position
        covariance = np.reshape(message.pose.covariance, (6, 6))[:2, :2]
        frame = self._settings.global_frame_id
        if normalize_frame_id(message.header.frame_id) != frame or not np.isfinite(
            covariance.sum() + position.x + position.y
        ):
            self.get_logger().warning(f'Ignoring poses that are not finite, or not in the frame "{frame}".', once=True)
            return
        variances, axes = np.linalg.eigh(covariance)
        points = np.array([[position.x], [position.y]]) + axes * np.sqrt(variances.clip(0)) @ _NORMAL_SAMPLES
        self._pending_update = (
            stamp,
            self._tracker.update(stamp, points, odometry=self._get_odometry(stamp)),
            variances.sum(),
        )

    def _get_odometry(self, stamp: float) -> Pose | None:
        for transform in map(parse_odometry, take_messages(self._odometry) if self._odometry else ()):
            self._odometry_history.append((transform.stamp, to_se2(transform.rigid)))
        gap, pose = min(
            ((abs(sample_stamp - stamp), pose) for sample_stamp, pose in self._odometry_history), default=(np.inf, None)
        )
        return pose if gap < _MAX_ODOMETRY_GAP else None

    def _publish(self) -> None:
        if self._pending_update:
            stamp, belief, variance = self._pending_update
            self._pending_update = None
            for cloud in take_messages(self._cloud) if self._cloud else ():
                table = np.array([(p.pose.position.x, p.pose.position.y, p.weight) for p in cloud.particles]).T
                usable = table.size and np.isfinite(table).all() and table[2].min() >= 0 and table[2].sum() > 0
                # A localizer that is lost widens its covariance, but may keep its particles where they were.
                if usable and variance < 4 * np.cov(table[:2], aweights=table[2], ddof=0).trace() + 1:
                    belief = belief._replace(
                        locations=self._tracker.task_graph.plan.compute_probabilities(table[:2], table[2])
                    )
            self._outputs.publish(stamp, belief)

    def _on_reset(self, _: Empty.Request, response: Empty.Response) -> Empty.Response:
        self._tracker.reset()
        self._pending_update = None
        return response
