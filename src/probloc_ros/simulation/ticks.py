"""The message schedule of a simulation: odometry at 50 Hz, and each scan at the end of its sweep."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from probloc_ros.arrays import Floats
from probloc_ros.geometry.se3 import to_se3
from probloc_ros.geometry.transform_tree import Transform
from probloc_ros.io.messages import Command
from probloc_ros.settings.simulator import SimulatorSettings
from probloc_ros.simulation.run import Step
from probloc_ros.simulation.sensing import SENSOR_FRAMES, compute_nominal_mount

MAP, ODOM, BASE = "map", "odom", "base_footprint"
_ODOMETRY_RATE = 50.0  # Hz


class Tick(NamedTuple):
    """One odometry sample with its velocity, and the step whose scan is completed at that time, if any."""

    odometry: Transform
    velocity: Command
    completed_step: Step | None
    true_turn_rate: float


def count_ticks_per_scan(settings: SimulatorSettings) -> int:
    """Return the number of odometry samples per scan period, at least 1."""
    return max(round(_ODOMETRY_RATE / settings.scan_rate), 1)


def generate_ticks(steps: Iterable[Step], settings: SimulatorSettings) -> Iterator[Tick]:
    """Yield the ticks of `steps` and a final tick. `steps` is consumed lazily."""
    tick_count = count_ticks_per_scan(settings)
    period = 1 / settings.scan_rate
    pending_step = None
    step = None
    for step in steps:
        for index in range(tick_count):
            # A scan with a sweep is emitted with the first odometry sample of the next period.
            yield _make_tick(
                step, period * index / tick_count, None if index else pending_step if settings.sweep else step
            )
        pending_step = step if settings.sweep else None
    if step:
        yield _make_tick(step, period, pending_step)


def make_mount_transform(settings: SimulatorSettings, stamp: float) -> Transform:
    """Return the static base-to-sensor transform."""
    return Transform(stamp, BASE, SENSOR_FRAMES[settings.sensor], compute_nominal_mount(settings))


def make_initial_covariance() -> Floats:
    """Return RViz's initial pose covariance: standard deviations of 0.5 m and 15 degrees."""
    return np.diag([0.5, 0.5, np.pi / 12]) ** 2


def _make_tick(step: Step, time_offset: float, completed_step: Step | None) -> Tick:
    stamp = step.observation.scan.stamp + time_offset
    pose = step.observation.odometry
    pose = pose.compose(step.odometry_twist.integrate(time_offset))
    odometry = Transform(stamp, ODOM, BASE, to_se3(pose))
    return Tick(odometry, Command(stamp, *step.odometry_twist), completed_step, step.twist.turn)
