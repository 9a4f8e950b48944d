"""The node's subscriptions and its handling of requests. All of it runs on the worker thread."""

from collections.abc import Sequence
from time import monotonic

from geometry_msgs.msg import PoseWithCovarianceStamped
from nav_msgs.msg import OccupancyGrid
from rclpy.node import Node
from rclpy.subscription import Subscription

from probloc_ros.errors import InputError
from probloc_ros.io.incident_bag import EMPTY_MESSAGE, SEARCH_REQUEST
from probloc_ros.io.initial_pose import InitialPose, parse_initial_pose
from probloc_ros.io.messages import parse_grid, to_seconds
from probloc_ros.io.pose_measurements import describe_disagreements
from probloc_ros.localizer.hypothesis_selection import select_hypothesis
from probloc_ros.maps.world import Map
from probloc_ros.ros import running
from probloc_ros.ros.localizer.estimator import Estimator
from probloc_ros.ros.localizer.flight_recorder import FlightRecorder
from probloc_ros.ros.localizer.inputs import Inputs
from probloc_ros.ros.localizer.map_input import MapInput
from probloc_ros.ros.localizer.map_preparer import MapPreparer, ReadyMap
from probloc_ros.ros.localizer.pipeline import Pipeline
from probloc_ros.ros.localizer.pose_store import PoseStore
from probloc_ros.ros.localizer.problem_log import ProblemLog
from probloc_ros.ros.polled_subscriptions import PolledSubscriptions, take_messages
from probloc_ros.settings.declaration import get_declarations
from probloc_ros.settings.inputs import InputSettings
from probloc_ros.settings.node import Parameters

_DIAGNOSTICS_PERIOD = 1.0  # s
_INPUT_SETTING_NAMES = (*get_declarations(InputSettings), "enable_stamped_cmd_vel", "publish_odom_tf")


class Session:
    """It is open while the lifecycle node is configured."""

    def __init__(self, node: Node, poller: PolledSubscriptions, settings: Parameters) -> None:
        self._node = node
        self._poller = poller
        self._settings = settings
        self._problems = ProblemLog(node.get_logger())
        self._map_preparer = MapPreparer(node.get_logger(), poller.wake)
        self.pose_store = PoseStore(node, settings, self._problems)
        self.recorder = FlightRecorder(node, settings, self._problems)
        self.estimator = Estimator(settings, node.get_logger(), self._problems, self.pose_store)
        self._pipeline = Pipeline(node, self.estimator, self._problems, self.recorder)
        self._health = self._pipeline.health
        self.status_publisher = self._pipeline.status_publisher
        self._initial_poses = poller.subscribe(PoseWithCovarianceStamped, "initialpose", 10)
        self._inputs: Inputs | None = None
        self._maps: MapInput | None = None
        self._next_diagnostics_time = 0.0
        self._is_map_error_fatal = bool(settings.map_file and settings.autostart_node)  # until the first map is ready

    def spin_once(self) -> tuple[Sequence[Subscription], float]:
        """Do all work that is due. Return the subscriptions to wait on, and the timeout in seconds."""
        for message in take_messages(self._initial_poses):
            self.set_pose(message)
        if not (inputs := self._inputs) or not (maps := self._maps):
            return [self._initial_poses], self._update_status()
        while result := maps.take_result(self._settings):
            self._apply_map(result)
        self._pipeline.diagnostics.is_compiling = self._map_preparer.is_compiling
        self._pipeline.process_inputs(inputs, self._poller.get_time())
        now = self._poller.get_time()  # A search may have taken long enough to make its scan old.
        timeout = self.status_publisher.update(now)
        self.recorder.update(now)
        subscriptions = [self._initial_poses, *maps.subscriptions, *inputs.get_wake_subscriptions()]
        if not self.status_publisher.is_active:
            return subscriptions, timeout
        self._pipeline.visualization.publish_periodic(self.estimator, self.status_publisher.status)
        if monotonic() >= self._next_diagnostics_time:
            self._next_diagnostics_time = monotonic() + _DIAGNOSTICS_PERIOD
            others = [self._initial_poses, *inputs.motion_subscriptions]
            problems = inputs.monitor.find_problems(inputs.scan_subscriptions, others, maps, now)
            if localizer := self.estimator.localizer:
                problems |= describe_disagreements(localizer.get_measurement_statistics())
            self._problems.set_persistent(problems)
            self._pipeline.diagnostics.publish(now, self.status_publisher.status)
        return subscriptions, min(timeout, self._pipeline.broadcaster.repeat_correction(now))

    def open(self) -> None:
        """Subscribe, and start loading the map."""
        self._open_inputs()
        self._open_maps()

    def activate(self) -> None:
        """Start using scans."""
        assert self._inputs
        self._inputs.monitor.reset()
        self.status_publisher.is_active = True
        self._health.set_state("starting", "No scan has been used since the activation.")

    def deactivate(self) -> None:
        """Stop all output except the status, and keep the pose."""
        self.status_publisher.is_active = False
        self.status_publisher.update(0.0)

    def close(self) -> None:
        """Unsubscribe, and free the map."""
        self.deactivate()
        self._unsubscribe(self._inputs, self._maps)
        self._inputs = self._maps = self.recorder.map = None
        self._pipeline.reset_time()
        self.estimator.clear()

    def configure(self, settings: Parameters, loaded_map: Map | None, pose: InitialPose | None) -> None:
        """Apply a live change. `loaded_map` is the content of a new `map_file`, and `pose` the robot's pose on it."""
        old = self._settings
        self._settings = self.recorder.settings = settings
        self._health.timeout = settings.input_timeout
        self._pipeline.broadcaster.configure(settings)
        self.estimator.configure(settings)
        if self._inputs and any(getattr(old, name) != getattr(settings, name) for name in _INPUT_SETTING_NAMES):
            self._open_inputs()
        is_new_source = (old.map_file, old.map_topic) != (settings.map_file, settings.map_topic)
        if self._maps and (loaded_map or pose or is_new_source):
            self._open_maps(loaded_map)
        if pose:
            self._change_floor(pose)

    def set_pose(self, message: PoseWithCovarianceStamped) -> None:
        """Use an initial pose, which was valid at its stamp, or the hypothesis that it selects."""
        try:
            pose, estimator = self._parse_initial_pose(message), self.estimator
            estimator.set_pose(
                select_hypothesis(estimator.localizer, estimator.estimate, pose) if estimator.localizer else pose
            )
        except InputError as error:
            self.estimator.report_invalid_pose(error)

    def set_map(self, message: OccupancyGrid, pose_message: PoseWithCovarianceStamped) -> bool:
        """Use a map and the pose on it, both or neither. Return whether they were valid."""
        try:
            if not self._maps:
                raise InputError("the node is not configured.")
            grid = parse_grid(message)
            pose = self._parse_initial_pose(pose_message)
            pose.check_near_map(grid.origin, grid.cells.shape, grid.resolution)
        except InputError as error:
            self._problems.report("set_map", f"Ignored the map and pose of set_map: {error}", once=False)
            return False
        self._maps.replace_map(grid, "set_map")
        self._change_floor(pose)
        return True

    def start_search(self) -> None:
        """Drop the pose, and search the whole map."""
        self.estimator.start_search()
        self.recorder.add_message(self._poller.get_time(), SEARCH_REQUEST, EMPTY_MESSAGE)
        if self.estimator.estimate:
            self._health.set_state("lost", "A search of the whole map was requested.")
        self._update_status()

    def accept_relocation(self) -> tuple[bool, str]:
        """Make the jump that waits for an operator. Return whether there was one, and a message."""
        state = self.status_publisher.status.state
        if state != "awaiting_operator" or not (jump := self.estimator.map_to_odom.accept_candidate()):
            return False, f"No relocation is waiting. The state is {state}."
        self._health.record_relocalization(jump.stamp)
        self._update_status()
        return True, self.status_publisher.publish_relocalization(jump, self._poller.get_time())

    def _update_status(self) -> float:
        return self.status_publisher.update(self._poller.get_time())

    def _parse_initial_pose(self, message: PoseWithCovarianceStamped) -> InitialPose:
        pose = parse_initial_pose(message, self._settings.global_frame_id)
        if self._inputs and (stamp := to_seconds(message.header.stamp)):
            self._inputs.read_motion(self._poller.get_time())
            return pose._replace(odometry=self._inputs.pairing.get_odometry(stamp))
        return pose

    def _change_floor(self, pose: InitialPose) -> None:
        self.estimator.set_pose_on_next_map(pose)
        self._pipeline.visualization.path.clear()
        self.recorder.clear_messages()
        self._health.set_state("starting", "The map and the pose are being replaced.")
        self._update_status()

    def _apply_map(self, result: ReadyMap | InputError) -> None:
        if isinstance(result, ReadyMap):
            self._is_map_error_fatal = False
            self.estimator.set_map(result)
            self.recorder.map = result.prepared.source
        elif self._is_map_error_fatal:
            running.stop_node(result)

    def _open_inputs(self) -> None:
        self._unsubscribe(self._inputs)
        self._inputs = Inputs(self._node, self._poller, self._settings, self._problems, self.recorder)
        self.estimator.reset_odometry()
        self.recorder.clear_messages()

    def _open_maps(self, loaded_map: Map | None = None) -> None:
        self._unsubscribe(self._maps)
        self._maps = MapInput(self._poller, self._map_preparer, self._settings, self._problems, loaded_map)

    def _unsubscribe(self, *owners: Inputs | MapInput | None) -> None:
        for owner in filter(None, owners):
            for subscription in owner.subscriptions:
                self._node.destroy_subscription(subscription)
