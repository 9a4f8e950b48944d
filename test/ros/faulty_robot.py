"""A robot with injectable faults, which checks the promise of `localized` after every step."""

from collections import deque
from math import inf

from nav_msgs.msg import Odometry

from probloc_ros.geometry.pose import Pose
from probloc_ros.geometry.se3 import to_se2
from probloc_ros.ros import cdr, messages
from probloc_ros.ros.polled_subscriptions import PolledSubscriptions, take_messages
from probloc_ros.ros.transforms import create_transform_store
from ros.robot import Robot, sample_random_ranges

MAX_TF_ERROR = (0.45, 0.35)  # m and rad
INPUT_TIMEOUT = 0.71  # s; the default, and rounding
REACTION_TIME = 1.0  # s after a kidnap, which only later scans can reveal


class FaultyRobot(Robot):
    """Publishes the wheels' odometry on `odom`, and in TF as seen from `tf_origin`. Faults are attributes."""

    def __init__(self, graph, **options):
        super().__init__(graph, **options)
        self._odometry = graph.probe.create_publisher(Odometry, "odom", 100)
        self._listener_queue = PolledSubscriptions(graph.probe).subscribe(self.tf.msg_type, "tf", 5000, raw=True)
        self._listener = create_transform_store()
        self._delayed_scans = deque()
        self._truths = {}  # by stamp
        self._unchecked_until = -inf
        self.tf_origin = Pose()
        self.clear_faults()

    def clear_faults(self):
        self.sends_odometry = True
        self.second_publisher = None  # a publisher on /tf, and its offset from the odometry
        self.scan_delay = 0  # steps
        self.alter_scan = dict  # returns the fields of the scan to replace

    def send_odometry(self):
        if not self.sends_odometry:
            return
        odometry = Odometry(header=messages.build_header(self.time, "odom"), child_frame_id=self.base)
        odometry.pose.pose = messages.build_pose(self.now.observation.odometry)
        self._odometry.publish(odometry)
        pose = self.tf_origin.compose(self.now.observation.odometry)
        super().send_odometry(pose)
        if self.second_publisher:
            publisher, offset = self.second_publisher
            publisher.publish(cdr.serialize_transform(self.time + 0.01, "odom", self.base, offset.compose(pose)))

    def reset_odometry(self):
        """Return the odometry in TF to zero, as a drive does when it restarts."""
        self.tf_origin = self.now.observation.odometry.inverse()

    def kidnap(self, pose=None):
        self.simulation.kidnap(pose)
        self.skip_checks(REACTION_TIME)

    def skip_checks(self, duration):
        self._unchecked_until = max(self._unchecked_until, self.time + duration)

    def resume_checks(self):
        self._unchecked_until = -inf

    def cover_lidar(self):
        self.alter_scan = lambda: {"ranges": sample_random_ranges(0.14, 0.16)}

    def step(self, moving=True):
        """Simulated time stands still during the check, so it allows for transport delay but for no timeout."""
        self.advance(moving)
        self._truths[round(self.time, 1)] = self.now.truth
        self.send_odometry()
        self._delayed_scans.append(self.build_scan(**self.alter_scan()))
        while len(self._delayed_scans) > self.scan_delay:
            self.scans.publish(self._delayed_scans.popleft())
        self.wait_for_pose(0.1 if self.sends_odometry and not self.scan_delay else 0.01)
        if self.time > self._unchecked_until:
            self.graph.wait_until(lambda: not self.is_localized() or self.is_tf_correct(), timeout=10)

    def run_steps(self, count, moving=True):
        for _ in range(count):
            self.step(moving)

    def is_tf_correct(self):
        """Return whether TF's latest map to base is recent, and it and the current one are true for their stamps."""
        for data in take_messages(self._listener_queue):
            for transform in cdr.parse_transforms(data):
                self._listener.add(transform)
        latest_stamp = self._listener.get_latest_stamp("map", self.base)
        if self.time - latest_stamp > INPUT_TIMEOUT:
            return False
        transforms = {stamp: self._listener.lookup("map", self.base, stamp) for stamp in (latest_stamp, self.time)}
        pairs = [(to_se2(rigid), self._truths[round(stamp, 1)]) for stamp, rigid in transforms.items() if rigid]
        return bool(pairs) and all(pose.is_within(truth, MAX_TF_ERROR) for pose, truth in pairs)

    def wait_for_state(self, state, cause=""):
        """Step until the diagnostics report `state` with `cause` in their cause, and return that status."""
        self.graph.wait_until(
            lambda: self.get_status().get("state") == state and cause in self.get_status()["cause"], self.step
        )
        return self.get_status()
