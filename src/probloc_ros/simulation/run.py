"""The simulation loop."""

from collections.abc import Iterator
from dataclasses import replace
from math import ceil, pi
from typing import NamedTuple

import numpy as np

from probloc_ros.arrays import Floats
from probloc_ros.geometry.pose import Pose
from probloc_ros.maps.tasks import TaskGraph
from probloc_ros.maps.world import Map
from probloc_ros.models.cloud import Cloud
from probloc_ros.models.measurement import PoseMeasurement
from probloc_ros.models.scan import Observation
from probloc_ros.settings.simulator import SimulatorSettings
from probloc_ros.simulation.cloud_sensor import CloudSensor
from probloc_ros.simulation.crowd import Crowd
from probloc_ros.simulation.initialization import check_reachable, initialize_run, sample_initial_estimate
from probloc_ros.simulation.lidar import Lidar
from probloc_ros.simulation.motion import Twist, add_sideslip, measure_twist, resolve_collisions
from probloc_ros.simulation.pose_sensors import PoseSensors
from probloc_ros.simulation.sensing import WorldState
from probloc_ros.simulation.site import alter_obstacles, get_site, resolve_world
from probloc_ros.simulation.trailer import compute_trailer_pose

_DEFAULT_DURATION = 60.0  # s
_SLIP_DURATION = 2.0  # s
_FREEZE_DURATION = 8.0  # s
_ROUTE_TIMEOUT = 3600.0  # s; a robot that is kidnapped or slips too often never arrives.
_SLIP_TWISTS = Twist(turn=0.5), Twist(forward=0.75)  # odometry during slip episodes, alternately


class Step(NamedTuple):
    """An observation, the true pose at its stamp, and the velocities until the next scan."""

    observation: Observation
    truth: Pose
    twist: Twist
    odometry_twist: Twist
    people: Floats  # (2, n)
    events: tuple[str, ...]  # any of kidnap, slip, frozen, covered and contact
    cloud: Cloud | None = None  # from a 3D sensor; the observation's scan is its projection
    measurements: tuple[PoseMeasurement, ...] = ()  # of tags and radio, which have arrived since the previous scan


class Simulation:
    """A simulated run. Iteration yields (observation, true pose) pairs; `steps` yields the full `Step` records.

    Pass `map` and `initial_pose` to the localizer. `initial_pose` is None in a global localization scenario.
    """

    def __init__(
        self, settings: SimulatorSettings | None = None, world: Map | None = None, task_graph: TaskGraph | None = None
    ) -> None:
        """`world` and `task_graph` override the files named in `settings`."""
        self.settings = settings = (settings or SimulatorSettings()).with_scenario()
        self.world = world or resolve_world(settings.world, settings.seed)
        self.site = get_site(self.world, settings.resolution, settings.clutter)
        # Independent random streams, so that a sensor setting does not change the route.
        streams = map(np.random.default_rng, np.random.SeedSequence(settings.seed).spawn(6))
        route_rng, sensor_rng, crowd_rng, self._odometry_rng, self._fault_rng, measurement_rng = streams
        self.map, self.pose, self.driver, self.goal_plan = initialize_run(settings, self.site, task_graph, route_rng)
        self.initial_pose = sample_initial_estimate(self.pose, settings, self._fault_rng)
        opaque, self.glass = self.site.split_glass(settings.glass, self._fault_rng, settings.furniture_on_legs)
        if settings.obstacle_growth or settings.obstacle_shift:
            opaque = alter_obstacles(opaque, settings.obstacle_growth, settings.obstacle_shift, self._fault_rng)
        self._sensor = (
            Lidar(settings, opaque, self.glass, sensor_rng)
            if settings.sensor == "lidar"
            else CloudSensor(settings, opaque, self.glass, self.site.clutter, sensor_rng)
        )
        self._pose_sensors = PoseSensors(settings, measurement_rng)
        self.period = 1 / settings.scan_rate  # s
        self.epoch = 1000.0  # s, the first scan's stamp
        self._crowd = Crowd(settings.people, self.site.navigator, crowd_rng)
        self._odometry = Pose()
        self._scan_count = 0
        self._kidnapped = False

    def __iter__(self) -> Iterator[tuple[Observation, Pose]]:
        return ((step.observation, step.truth) for step in self.steps())

    @property
    def elapsed(self) -> float:
        """The time in s from the first scan to the next scan."""
        return self._scan_count / self.settings.scan_rate

    @property
    def finished(self) -> bool:
        """Whether `duration` has elapsed.

        If it is 0: whether the route is complete or, without a route, 60 s passed.
        """
        if self.settings.duration or self.driver.remaining_count is None:
            return self.elapsed >= (self.settings.duration or _DEFAULT_DURATION)
        return self.elapsed >= _ROUTE_TIMEOUT or (self._scan_count > 0 and not self.driver.remaining_count)

    def steps(self) -> Iterator[Step]:
        """Yield the remaining steps."""
        while not self.finished:
            yield self.step()

    def count_scans(self) -> int:
        """Return the total number of scans. For a route, this takes a dry run with two rays per scan."""
        settings = self.settings
        if settings.duration or self.driver.remaining_count is None:
            return ceil((settings.duration or _DEFAULT_DURATION) * settings.scan_rate - 1e-9)
        dry_run = Simulation(
            replace(settings, rays=2, sensor="lidar"), self.world, self.goal_plan.task_graph if self.goal_plan else None
        )
        return sum(1 for _ in dry_run.steps())

    def kidnap(self, pose: Pose | None = None) -> None:
        """Teleport the robot to `pose`, or to a distant random pose, without changing the odometry."""
        if pose is None:
            pose = Pose(
                *self.site.navigator.sample_position(self._fault_rng, self.pose), self._fault_rng.uniform(-pi, pi)
            )
        check_reachable("kidnap", pose, self.site.navigator)
        self.pose = pose
        self._kidnapped = True

    def step(self) -> Step:
        """Take a scan and advance by one scan period."""
        settings = self.settings
        if self._get_fault_episode(settings.kidnap_period, self.period):
            self.kidnap()
        slip_episode = self._get_fault_episode(settings.slip_period, _SLIP_DURATION)
        cover_episode = self._get_fault_episode(settings.cover_period, settings.cover_duration)
        command = Twist() if slip_episode or self.elapsed < settings.wait else self.driver.compute_command(self.pose)
        free_twist = add_sideslip(command, settings.sideslip)
        twist = resolve_collisions(free_twist, self.period, self.pose, self.site.obstacles)
        odometry_twist = measure_twist(
            _SLIP_TWISTS[slip_episode % 2] if slip_episode else command, self.period, settings, self._odometry_rng
        )
        if is_frozen := settings.dead_odometry or self._get_fault_episode(settings.freeze_period, _FREEZE_DURATION):
            odometry_twist = Twist()
        people = self._crowd.move_people(self.pose, self.period)
        trailer = compute_trailer_pose(Pose(*settings.trailer), self.elapsed) if settings.trailer else None
        cover_opening = 2.0 * cover_episode if cover_episode else None
        state = WorldState(
            self.epoch + self.elapsed, self.pose, twist, self._odometry, odometry_twist, people, cover_opening, trailer
        )
        observation, cloud = self._sensor.measure_scan(state)

        events = {"kidnap": self._kidnapped, "slip": slip_episode, "frozen": is_frozen, "covered": cover_episode}
        events["contact"] = twist != free_twist
        event_names = tuple(name for name in events if events[name])
        step = Step(observation, self.pose, twist, odometry_twist, people, event_names, cloud, self._measure_pose())
        self.pose = self.pose.compose(twist.integrate(self.period))
        self._odometry = self._odometry.compose(odometry_twist.integrate(self.period))
        self._scan_count += 1
        self._kidnapped = False
        return step

    def step_at_rest(self) -> Step:
        """Take a scan without motion or faults."""
        people = self._crowd.move_people(self.pose, self.period)
        state = WorldState(self.epoch + self.elapsed, self.pose, Twist(), self._odometry, Twist(), people)
        observation, cloud = self._sensor.measure_scan(state)
        step = Step(observation, self.pose, Twist(), Twist(), people, (), cloud, self._measure_pose())
        self._scan_count += 1
        return step

    def _measure_pose(self) -> tuple[PoseMeasurement, ...]:
        return self._pose_sensors.measure_poses(self._scan_count, self.epoch + self.elapsed, self.pose)

    def _get_fault_episode(self, period: float, duration: float) -> int:
        """Return the 1-based index of the active episode of a periodic fault of `duration` s, or 0 if none."""
        if not period:
            return 0
        episode, episode_time = divmod(self.elapsed + self.period / 1000, period)
        return int(episode) if episode_time < duration else 0
