"""A simulated robot that a test steps by hand, with the messages that it receives from a localizer node."""

import time
from math import dist

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PoseWithCovarianceStamped
from nav_msgs.msg import OccupancyGrid
from rclpy.qos import DurabilityPolicy, QoSProfile
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import LaserScan
from std_msgs.msg import Bool, String
from tf2_msgs.msg import TFMessage

from probloc_ros.geometry.pose import Pose
from probloc_ros.geometry.se3 import to_se2
from probloc_ros.geometry.transform_tree import TransformTree
from probloc_ros.io.messages import parse_rigid_transform, parse_transform, to_seconds
from probloc_ros.ros import messages, qos
from probloc_ros.ros.polled_subscriptions import PolledSubscriptions, take_messages
from probloc_ros.settings.simulator import SimulatorSettings
from probloc_ros.simulation.run import Simulation

LATCHED_HISTORY = QoSProfile(depth=1000, durability=DurabilityPolicy.TRANSIENT_LOCAL)
SIM_TIME = {"use_sim_time": True}


def parse_pose(message):
    """Return the pose in a PoseWithCovarianceStamped."""
    return to_se2(parse_rigid_transform(message.pose.pose.position, message.pose.pose.orientation))


def is_near(pose, other, tolerance):
    """Return whether two poses agree to within `tolerance`, in metres and radians."""
    return pose is not None and max(map(abs, pose.between(other))) < tolerance


def sample_random_ranges(low=3.0, high=9.0, rng=np.random.default_rng(0)):  # noqa: B008
    """Return ranges that match no pose. They differ on each call, so the lidar does not count as frozen."""
    return rng.uniform(low, high, 360)


def build_initial_pose_parameters(pose):
    """Return the parameters that start a localizer at a pose."""
    return {"set_initial_pose": True} | {f"initial_pose.{name}": float(value) for name, value in pose._asdict().items()}


def assert_transform_was_always_valid(corrections):
    """Each was sent before the one before it had run out, given the default tolerance of 1 s."""
    gaps = np.diff([correction.stamp for correction in corrections])
    assert len(gaps) > 0
    assert 0 < gaps.min() <= gaps.max() <= 1.0


class Robot:
    """Publishes /clock, TF and scans, a tenth of a simulated second at a time. With a namespace, TF is under it too."""

    def __init__(self, graph, namespace="", base="base_footprint", scan_topic="scan", with_map=True, **simulation):
        self.graph, self.base, self.time = graph, base, 1000.0
        self.simulation = self.create_simulation(**simulation)
        self.now = self.simulation.step()

        def create_publisher(message_type, topic, profile):
            return graph.probe.create_publisher(message_type, f"{namespace}/{topic}", profile)

        self.clock = graph.probe.create_publisher(Clock, "/clock", 1)
        self.scans, self.tf = create_publisher(LaserScan, scan_topic, 10), create_publisher(TFMessage, "tf", qos.TF)
        self.static = create_publisher(TFMessage, "tf_static", qos.TF_STATIC)
        self.maps = create_publisher(OccupancyGrid, "map", qos.LATCHED)
        self.initial_poses = create_publisher(PoseWithCovarianceStamped, "initialpose", 10)
        self.poses = graph.collect_messages(PoseWithCovarianceStamped, f"{namespace}/amcl_pose", qos.LATCHED)
        self._transforms = []
        poller = PolledSubscriptions(graph.probe)
        self._tf_queue = poller.subscribe(TFMessage, f"{namespace}/tf", 5000)  # read in full when asked
        self._localized_values, self._states = [], []
        self._localized_queue = poller.subscribe(Bool, f"{namespace}/localized", LATCHED_HISTORY)
        self._state_queue = poller.subscribe(String, f"{namespace}/localization_state", LATCHED_HISTORY)
        self._diagnostics = graph.collect_messages(DiagnosticArray, "/diagnostics")
        self.send_mounts(laser=Pose(self.simulation.settings.mount_x, 0.0, self.simulation.settings.mount_yaw))
        if with_map:
            self.send_map()

    @staticmethod
    def create_simulation(**settings):
        return Simulation(SimulatorSettings(wait=0.0, **settings))

    def send_mounts(self, **lidars):
        mounts = [messages.build_planar_transform(0.0, self.base, frame, pose) for frame, pose in lidars.items()]
        self.static.publish(TFMessage(transforms=mounts))

    def send_map(self, grid=None):
        self.maps.publish(messages.build_occupancy_grid(0.0, "map", grid or self.simulation.map))

    def advance(self, moving=True):
        """Advance the simulation, and publish only the clock."""
        self.time = round(self.time + 0.1, 6)
        self.now = self.simulation.step() if moving else self.now
        self.clock.publish(Clock(clock=messages.build_time(self.time)))

    def send_odometry(self, pose=None, stamp=None):
        transform = messages.build_planar_transform(
            stamp or self.time, "odom", self.base, pose or self.now.observation.odometry
        )
        self.tf.publish(TFMessage(transforms=[transform]))

    def build_scan(self, **changes):
        """Return the current scan as a message."""
        return messages.build_laser_scan(self.now.observation.scan._replace(**{"stamp": self.time, **changes}))

    def step(self, moving=True, **changes):
        """Advance the simulation, publish all inputs, and wait briefly for the pose."""
        self.advance(moving)
        self.send_odometry()
        self.scans.publish(self.build_scan(**changes))
        self.wait_for_pose()

    def step_at_rest(self):
        self.step(moving=False)

    def wait_for_pose(self, seconds=0.1):
        deadline = time.monotonic() + seconds
        self.graph.wait_until(lambda: self.has_current_pose() or time.monotonic() > deadline)

    def has_current_pose(self):
        """Return whether there is a pose for the present."""
        return bool(self.poses) and abs(to_seconds(self.poses[-1].header.stamp) - self.time) < 1e-4

    def get_error(self):
        """Return the distance in metres between the truth and the pose for the present; infinite if there is none."""
        return dist(parse_pose(self.poses[-1])[:2], self.now.truth[:2]) if self.has_current_pose() else float("inf")

    def drive(self, steps, step=None):
        """Return the largest error over the next steps that the node answers in time."""
        errors = []

        def step_once():
            (step or self.step)()
            errors.extend([self.get_error()] if self.has_current_pose() else [])

        self.graph.wait_until(lambda: len(errors) >= steps, step_once)
        return max(errors)

    def wait_until_localized(self, step=None):
        """Drive until the node is right and says that it is tracking, and every connection to it has been made."""

        def is_correctly_tracking():
            is_tracking = self.get_status().get("state") == self.get_state() == "tracking" and self.is_localized()
            return self.get_error() < 0.05 and is_tracking and self.get_corrections()

        self.graph.wait_until(is_correctly_tracking, step or self.step)

    def get_localized_values(self):
        """Return every value of `localized` so far."""
        self._localized_values += [message.data for message in take_messages(self._localized_queue)]
        return self._localized_values

    def is_localized(self):
        return self.get_localized_values()[-1:] == [True]

    def get_states(self):
        self._states += [message.data for message in take_messages(self._state_queue)]
        return self._states

    def get_state(self):
        return next(reversed(self.get_states()), None)

    def get_corrections(self, parent="map"):
        """Return every transform from map to odom so far."""
        self._transforms += take_messages(self._tf_queue)
        transforms = (each for message in self._transforms for each in message.transforms)
        return [parse_transform(each) for each in transforms if each.header.frame_id == parent]

    def get_latest_tf_pose(self):
        """Return map to base from the newest transform of each link."""
        links = [self.get_corrections(parent) for parent in ("map", "odom")]
        return to_se2(links[0][-1].rigid).compose(to_se2(links[1][-1].rigid)) if all(links) else None

    def lookup_tf_pose(self):
        """What TF answers for the present, as Nav2 asks it. Post-dating makes that a second behind in corrections."""
        tree = TransformTree()
        for correction in self.get_corrections()[-50:]:
            tree.add(correction)
        rigid = tree.lookup("map", "odom", self.time)
        return rigid and to_se2(rigid).compose(self.now.observation.odometry)

    def get_statuses(self, title="localization"):
        """Return each status so far whose name ends with `title`, as its values with its "message" and "level"."""
        found = (status for array in self._diagnostics for status in array.status if status.name.endswith(title))
        return [
            {"message": status.message, "level": status.level} | {pair.key: pair.value for pair in status.values}
            for status in found
        ]

    def get_status(self, title="localization"):
        return next(reversed(self.get_statuses(title)), {})

    def wait_for_status(self, title="localization", step=None):
        """Return the first status received after this call."""
        self.graph.spin(0.02)
        count = len(self.get_statuses(title))
        self.graph.wait_until(lambda: len(self.get_statuses(title)) > count, step)
        return self.get_status(title)

    def clear_history(self):
        """Drop the received messages, except the last of each topic."""
        del self.poses[:-1], self._diagnostics[:-1], self.get_localized_values()[:-1], self.get_states()[:-1]
        self._transforms += take_messages(self._tf_queue)
        newest = {message.transforms[0].header.frame_id: message for message in self._transforms}
        self._transforms[:] = newest.values()
