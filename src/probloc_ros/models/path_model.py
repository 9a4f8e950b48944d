"""The generative model of a robot that executes a list of controls, with a scan at the start and after each control:

p(attempts, scans) = product over steps t of p(attempt_t | pose_t-1) p(scan_t | pose_t).

An attempt is the latent pose before collisions are resolved.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from math import radians
from typing import Literal, NamedTuple

import numpy as np

from probloc_ros.arrays import Floats
from probloc_ros.errors import InputError
from probloc_ros.geometry.pose import Pose
from probloc_ros.geometry.se2 import compose_batch
from probloc_ros.maps.world import WallWorld
from probloc_ros.models.motion import Motion
from probloc_ros.models.path import Paths, resolve_paths
from probloc_ros.models.ray_sensor import RayLikelihood, RaySensor, fan


@dataclass(frozen=True, eq=False)
class PathModel:
    """A path model. Each control is (translation in m, then rotation in rad). The start has the noise of one step.

    Steps bounce off the walls if the sensor's world is a `WallWorld`. Readings have shape (steps, beams).
    """

    start: Pose
    controls: Sequence[tuple[float, float]]
    sensor: RaySensor
    rays: Floats = field(default_factory=fan)
    position_noise: float = 0.5
    heading_noise: float = radians(1)

    def __post_init__(self) -> None:
        sigmas = self.position_noise, self.heading_noise, self.sensor.sigma
        if not all(0 < noise < np.inf for noise in sigmas):
            raise InputError(f"position_noise, heading_noise and sensor.sigma are {sigmas}. Give positive numbers.")

    def __len__(self) -> int:
        return len(self.controls) + 1

    @property
    def motions(self) -> list[Motion]:
        """The motion model of each step; the first is the prior of the start."""
        world = self.sensor.world
        noise = (self.position_noise, self.heading_noise)
        walls = world.walls if isinstance(world, WallWorld) else None
        return [
            Motion.from_control(0.0, 0.0, *noise),
            *(Motion.from_control(*control, *noise, walls) for control in self.controls),
        ]

    def scans(self, readings: Floats) -> list[RayLikelihood]:
        """Return the likelihood of each row of `readings`."""
        readings = np.asarray(readings, np.float64)
        shape = (len(self), self.rays.shape[1])
        if readings.shape != shape:
            raise InputError(f"The readings have shape {readings.shape}. Give {shape}: (steps, beams).")
        if not np.isfinite(readings).all():
            raise InputError("A reading is not finite. Give the sensor's max_range for a ray with no return.")
        return [RayLikelihood(self.sensor, self.rays, row) for row in readings]

    def steps(self, readings: Floats) -> list[tuple[Motion, RayLikelihood]]:
        """Return the (motion, likelihood) pairs that `ParticleFilter.run` takes."""
        return list(zip(self.motions, self.scans(readings), strict=True))

    def first(self, steps: int) -> "PathModel":
        """Return the model truncated to its first `steps` steps."""
        return replace(self, controls=self.controls[: steps - 1])

    def integrate(self, walls: bool = True) -> Floats:
        """Return the noiseless path (3, steps). It ignores collisions if `walls` is False."""
        poses = [self.tile_start(1)]
        for motion in self.motions:
            attempt = compose_batch(poses[-1], motion.expected)
            poses.append(motion.resolve_collisions(poses[-1], attempt) if walls else attempt)
        return np.hstack(poses[1:])

    def sample(self, count: int, rng: np.random.Generator) -> Paths:
        """Sample `count` paths from the prior."""
        attempts = []
        poses = [self.tile_start(count)]
        for motion in self.motions:
            attempts.append(motion.sample(poses[-1], rng))
            poses.append(motion.resolve_collisions(poses[-1], attempts[-1]))
        return Paths(np.array(attempts), np.array(poses[1:]))

    def log_sensor(self, poses: Floats, readings: Floats) -> Floats:
        """Return the log likelihood (steps, n) of each scan along the paths `poses` (steps, 3, n)."""
        return np.array(
            [scan.log_sensor(step_poses) for scan, step_poses in zip(self.scans(readings), poses, strict=True)]
        )

    def simulate(self, rng: np.random.Generator) -> "Trace":
        """Sample one path and its scans."""
        attempts, poses = (values[..., 0].T for values in self.sample(1, rng))
        return Trace(self, attempts, poses, self.sensor.sample(poses, self.rays, rng))

    def trace(self, attempts: Floats, readings: Floats) -> "Trace":
        """Return the trace with the given `attempts` (3, steps) and `readings`."""
        paths = resolve_paths(self.tile_start(1), self.motions, np.ascontiguousarray(attempts.T)[..., None])
        return Trace(self, attempts, paths.poses[..., 0].T, readings)

    def tile_start(self, count: int) -> Floats:
        """Return `count` copies of the start pose, shaped (3, count)."""
        return np.array(self.start, np.float64)[:, None].repeat(count, axis=1)


class Trace(NamedTuple):
    """The values of all random variables in one run of `model`. `attempts` and `poses` have shape (3, steps)."""

    model: PathModel
    attempts: Floats
    poses: Floats
    readings: Floats

    def log_density(self, part: Literal["all", "motion", "sensor"] = "all", steps: int | slice = slice(None)) -> float:
        """Return the log density of `part` of the model, summed over `steps`."""
        model = self.model
        paths = Paths(self.attempts.T[..., None], self.poses.T[..., None])
        motion = paths.log_motion(model.tile_start(1), model.motions)
        sensor = model.log_sensor(paths.poses, self.readings)
        return float({"all": motion + sensor, "motion": motion, "sensor": sensor}[part][steps].sum())

    def changed(self, step: int, **choices: float) -> tuple["Trace", float]:
        """Return a trace with the latent `x`, `y` or `yaw` of `step` replaced, and the log density ratio to `self`."""
        attempts = self.attempts.copy()
        attempts[:, step] = Pose(*attempts[:, step])._replace(**choices)
        other = self.model.trace(attempts, self.readings)
        return other, other.log_density() - self.log_density()
