"""The tutorial's grid filter against a straightforward NumPy version of the same algorithm.

Run `python -m benchmarks.tutorial_grid [WORLD.json PROGRAM.json]`. There are 10 particles, four 3 x 3 x 3 grids,
20 steps and 41 beams; the default world has 110 walls. The NumPy version is vectorised over particles, grid points,
beams and walls, and tries every wall for every ray. probloc scores a grid once for all copies of a particle,
so its time depends on the data. The low-noise dataset is used.
"""

import sys
from math import pi, tau
from time import process_time
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from probloc_ros.geometry.pose import Pose
from probloc_ros.geometry.segments import Segments
from probloc_ros.io.programs import Program, load_program
from probloc_ros.io.worlds import load_world
from probloc_ros.maps.world import WallWorld
from probloc_ros.tutorial.algorithms import run_filter
from probloc_ros.tutorial.datasets import generate_datasets

PARTICLE_COUNT = 10
STEP_COUNT = 20
LATTICE = np.indices((3, 3, 3)).reshape(3, -1).T - 1
SPACINGS = [np.array([0.5, 0.5, pi / 10]) * (2 / 3) ** j for j in range(4)]


class Timing(NamedTuple):
    """The minimum CPU time of a run, and the median of the runs' mean position errors."""

    probloc_ms: float
    numpy_ms: float
    probloc_error_cm: float
    numpy_error_cm: float


def build_hall():
    """Return a round hall, 20 m across with 22 alcoves, and a program that drives one lap."""
    angles = (np.arange(22)[:, None] + (0.0, 0.4, 0.4, 0.65, 0.9)).ravel() * tau / 22
    radii = np.tile([7.0, 7.0, 10.0, 9.0, 10.0], 22)
    vertices = (radii * [np.cos(angles), np.sin(angles)]).T
    return WallWorld(Segments.from_polylines([[*vertices, vertices[0]]])), Program(
        Pose(0, -4.5, 0.15), ((1.4, 0.31),) * STEP_COUNT
    )


class NumpyFilter:
    """The grid filter in plain NumPy. Poses are arrays (..., 3)."""

    def __init__(self, model):
        self.model = model
        self.noise = np.array([model.position_noise, model.position_noise, model.heading_noise])
        ends = model.sensor.world.walls.ends
        self.corners = ends[:, :2]
        self.edges = ends[:, 2:] - ends[:, :2]

    def cast_rays(self, x, y, angle):
        """Return the range along each ray to each wall, shaped (..., walls)."""
        c = np.cos(angle)[..., None]
        s = np.sin(angle)[..., None]
        ex, ey = self.edges.T
        px, py = self.corners[:, 0] - x[..., None], self.corners[:, 1] - y[..., None]
        with np.errstate(divide="ignore", invalid="ignore"):
            cross = c * ey - s * ex
            ranges = (px * ey - py * ex) / cross
            fractions = (px * s - py * c) / cross
        return np.where((ranges >= 0) & (fractions >= 0) & (fractions <= 1), ranges, np.inf)

    def resolve_collisions(self, previous, attempts):
        """Return the end poses of the steps from `previous` to `attempts`."""
        step = (attempts - previous)[..., :2]
        length = np.linalg.norm(step, axis=-1, keepdims=True)
        distances = self.cast_rays(previous[..., 0], previous[..., 1], np.arctan2(step[..., 1], step[..., 0]))
        ranges = distances.min(axis=-1, keepdims=True)
        edge = self.edges[distances.argmin(axis=-1)]
        normal = edge[..., ::-1] * (-1, 1) / np.linalg.norm(edge, axis=-1, keepdims=True)
        normal *= -np.sign((normal * step).sum(axis=-1, keepdims=True))
        stopped = previous[..., :2] + np.minimum(ranges / length, 1) * step + 0.1 * normal
        return np.concatenate([np.where(ranges <= length, stopped, attempts[..., :2]), attempts[..., 2:]], axis=-1)

    def log_sensor(self, poses, readings):
        """Return the log likelihood up to a constant."""
        ranges = self.cast_rays(poses[..., :1], poses[..., 1:2], poses[..., 2:] + self.model.rays[2]).min(axis=-1)
        errors = np.minimum(ranges, self.model.sensor.max_range) - readings
        return -0.5 * ((errors / self.model.sensor.sigma) ** 2).sum(axis=-1)

    def step(self, previous, log_weights, control, readings, rng):
        """Propagate, resample if needed, and rejuvenate. The first step has no control and no collisions."""
        ds, dhd = control or (0.0, 0.0)
        centres = previous + np.stack(
            [ds * np.cos(previous[:, 2]), ds * np.sin(previous[:, 2]), [dhd] * PARTICLE_COUNT], 1
        )
        attempts = rng.normal(centres, self.noise)
        rows = np.arange(PARTICLE_COUNT)
        resolve_collisions = self.resolve_collisions if control else lambda _, attempts: attempts

        def compute_log_prior(grids):
            return -0.5 * (((grids - centres[:, None]) / self.noise) ** 2).sum(axis=-1)

        log_likelihoods = self.log_sensor(resolve_collisions(previous, attempts), readings)
        ancestors = rows
        log_weights = log_weights + log_likelihoods
        weights = np.exp(log_weights - logsumexp(log_weights))
        if 1 / (weights**2).sum() < 2:
            ancestors = rng.choice(PARTICLE_COUNT, PARTICLE_COUNT, p=weights / weights.sum())
            log_weights = np.zeros(PARTICLE_COUNT)
        previous, centres, attempts = previous[ancestors], centres[ancestors], attempts[ancestors]
        for spacing in SPACINGS:
            grids = attempts[:, None] + LATTICE * spacing
            log_targets = compute_log_prior(grids) + self.log_sensor(
                resolve_collisions(previous[:, None], grids), readings
            )
            selected_indices = np.argmax(log_targets + rng.gumbel(size=log_targets.shape), axis=1)
            attempts = grids[rows, selected_indices]
            log_backward = compute_log_prior(attempts[:, None] + LATTICE * spacing)
            log_weights += (
                logsumexp(log_targets, 1)
                - log_targets[:, 13]
                + log_backward[rows, 26 - selected_indices]
                - logsumexp(log_backward, 1)
            )
        return resolve_collisions(previous, attempts), log_weights, ancestors

    def run(self, readings, rng):
        """Return one posterior path (steps, 3)."""
        paths = np.tile(self.model.start, (1, PARTICLE_COUNT, 1))
        log_weights = np.zeros(PARTICLE_COUNT)
        for control, scan in zip([None, *self.model.controls], readings, strict=True):
            poses, log_weights, ancestors = self.step(paths[-1], log_weights, control, scan, rng)
            paths = np.concatenate([paths[:, ancestors], poses[None]])
        return paths[1:, np.argmax(log_weights + rng.gumbel(size=PARTICLE_COUNT))]


def measure_grid_filters(world=None, program=None, runs=5):
    """Time both implementations alternately on the same data."""
    dataset = generate_datasets(*((world, program) if world else build_hall()))["low noise"].truncate_steps(
        STEP_COUNT + 1
    )
    rng = np.random.default_rng(0)
    numpy_filter = NumpyFilter(dataset.model)
    versions = (
        lambda: run_filter("grid", dataset, rng).draw(1, rng)[..., 0],
        lambda: numpy_filter.run(dataset.readings, rng),
    )
    results = np.empty((runs, 2, 2))
    versions[0]()
    for run in range(runs):
        for index, version in enumerate(versions):
            start_time = process_time()
            path = version()
            results[run, 0, index] = 1000 * (process_time() - start_time)
            results[run, 1, index] = 100 * np.linalg.norm(path[:, :2] - dataset.truth[:2].T, axis=1).mean()
    return Timing(*results[:, 0].min(axis=0), *np.median(results[:, 1], axis=0))


if __name__ == "__main__":
    timing = (
        measure_grid_filters(load_world(sys.argv[1]), load_program(sys.argv[2]))
        if sys.argv[1:]
        else measure_grid_filters()
    )
    print(f"probloc {timing.probloc_ms:7.1f} ms, {timing.probloc_error_cm:.1f} cm")
    print(
        f"NumPy   {timing.numpy_ms:7.1f} ms, {timing.numpy_error_cm:.1f} cm: {timing.numpy_ms / timing.probloc_ms:.1f}x"
    )
