"""Runs a simulation in real time."""

from collections.abc import Iterator
from math import isfinite
from time import monotonic, time
from typing import Any

from geometry_msgs import msg as geometry
from rclpy.clock import Clock, ClockType
from rclpy.node import Node
from std_msgs.msg import String
from std_srvs.srv import Empty

from probloc_ros.errors import InputError
from probloc_ros.geometry.se3 import to_se2
from probloc_ros.io.messages import normalize_frame_id, parse_command, parse_rigid_transform
from probloc_ros.ros import messages, qos, running
from probloc_ros.ros.parameters import LiveSettings
from probloc_ros.ros.simulator.outputs import Outputs
from probloc_ros.settings.simulator import SimulatorNodeSettings
from probloc_ros.simulation.drivers import TeleopDriver
from probloc_ros.simulation.motion import Twist
from probloc_ros.simulation.run import Simulation, Step
from probloc_ros.simulation.ticks import MAP, count_ticks_per_scan, generate_ticks, make_initial_covariance

_LOCALIZER_TIMEOUT = 90.0  # s for the first pose of a localizer, which may have to compile
_COMMAND_TIMEOUT = 0.5  # s
_MAX_TICKS = 20  # in one call, so that catching up does not starve the subscriptions


class SimulatorNode(Node):
    """The robot stands at its start until a localizer, if there is one, has given a pose. Then the run begins."""

    def __init__(self) -> None:
        super().__init__("simulator")
        self._settings = settings = LiveSettings(self, SimulatorNodeSettings()).value
        self._simulation = Simulation(settings)
        # The wait is a run of its own, so that its length changes nothing in the real one.
        self._idle_simulation = Simulation(settings, self._simulation.world)
        self._idle_simulation.step_at_rest()  # Compiles the kernels before the clock starts.
        self._start_time = monotonic()
        self._is_localized = False
        self._command_stamp = 0.0
        self._now = self._epoch = self._simulation.epoch if settings.publish_clock else time()
        self._outputs = Outputs(self, self._simulation, settings, self._epoch)
        self._ticks = generate_ticks(self._generate_steps(), settings)

        self._initial_pose_publisher = self.create_publisher(geometry.PoseWithCovarianceStamped, "initialpose", 1)
        self._estimates = self.create_subscription(
            geometry.PoseWithCovarianceStamped, "amcl_pose", self._on_estimate, qos.SENSOR
        )
        self.create_subscription(String, "localization_state", self._on_state, qos.LATCHED)
        self.create_subscription(geometry.PoseStamped, "kidnap", self._on_kidnap, 1)
        self.create_service(Empty, "kidnap_anywhere", self._on_kidnap_anywhere)
        if settings.driver == "cmd_vel":
            message_type = geometry.TwistStamped if settings.enable_stamped_cmd_vel else geometry.Twist
            self.create_subscription(message_type, "cmd_vel", self._on_command, qos.SENSOR)
        self._interval = 1 / (settings.scan_rate * count_ticks_per_scan(settings))
        steady = Clock(clock_type=ClockType.STEADY_TIME)
        self.create_timer(self._interval / settings.time_scale, self._publish_due_ticks, clock=steady)

    def _publish_due_ticks(self) -> None:
        due = self._epoch + (monotonic() - self._start_time) * self._settings.time_scale
        for _ in range(min(int((due - self._now) / self._interval), _MAX_TICKS)):
            if (tick := next(self._ticks, None)) is None:
                return running.stop_node()
            self._now = tick.odometry.stamp
            self._outputs.publish(tick)
        return None

    def _generate_steps(self) -> Iterator[Step]:
        simulation = self._simulation
        idle_simulation = self._idle_simulation
        idle_simulation.epoch = self._epoch - idle_simulation.elapsed
        next_initial_pose_time = 0.0
        self.get_logger().info("Standing at the start until the localizer, if there is one, gives a pose.")
        while self._should_wait():
            if (
                simulation.initial_pose
                and monotonic() > next_initial_pose_time
                and self._initial_pose_publisher.get_subscription_count()
            ):
                next_initial_pose_time = (
                    monotonic() + 1.0
                )  # The first may be sent before the localizer's side is connected.
                self._initial_pose_publisher.publish(
                    messages.build_pose_with_covariance(0.0, MAP, simulation.initial_pose, make_initial_covariance())
                )
            idle_simulation.pose = simulation.pose
            yield idle_simulation.step_at_rest()
        simulation.epoch = idle_simulation.epoch + idle_simulation.elapsed
        goal = f', towards the goal "{simulation.goal_plan.goal}"' if simulation.goal_plan else ""
        self.get_logger().info(f"Running {self._settings.scenario} in {simulation.settings.world}{goal}.")
        while not (self._settings.duration and simulation.finished):
            if isinstance(simulation.driver, TeleopDriver) and self._now - self._command_stamp > _COMMAND_TIMEOUT:
                simulation.driver.twist = Twist()
            yield simulation.step()

    def _should_wait(self) -> bool:
        limit = self._settings.localizer_wait + _LOCALIZER_TIMEOUT * bool(
            self.count_publishers(self._estimates.topic_name)
        )
        return not self._is_localized and monotonic() - self._start_time < limit

    def _on_estimate(self, _: Any) -> None:
        self._is_localized = True

    def _on_state(self, message: String) -> None:
        """A localizer that has to search may need the robot to move before it gives a pose."""
        self._is_localized |= self._simulation.initial_pose is None and message.data in ("ambiguous", "lost")

    def _on_command(self, message: Any) -> None:
        _, forward, left, turn = parse_command(message, self._now)
        if isinstance(driver := self._simulation.driver, TeleopDriver) and isfinite(forward + left + turn):
            driver.twist = Twist(forward, left * self._settings.omnidirectional, turn)
            self._command_stamp = self._now

    def _on_kidnap(self, message: geometry.PoseStamped) -> None:
        try:
            if normalize_frame_id(message.header.frame_id) not in (MAP, ""):
                raise InputError(f'kidnap: the pose is in the frame "{message.header.frame_id}". Give it in "{MAP}".')
            self._simulation.kidnap(to_se2(parse_rigid_transform(message.pose.position, message.pose.orientation)))
        except InputError as error:
            self.get_logger().warning(str(error))

    def _on_kidnap_anywhere(self, _: Empty.Request, response: Empty.Response) -> Empty.Response:
        self._simulation.kidnap()
        return response
