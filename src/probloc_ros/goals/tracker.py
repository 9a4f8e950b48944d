"""Bayesian inference of the robot's goal from its path.

The robot has a goal and drives to one of its ready tasks t. A step of length s from x to x' has the likelihood

    exp(-efficiency * (s + d(x', t) - d(x, t)))

where d is the route length. s is equal for all tasks and cancels, and the remaining terms telescope along a path. The
evidence therefore depends only on the progress towards t, not on the pose rate, and pose noise does not accumulate.
"""

from math import dist, expm1, isfinite, sqrt
from typing import NamedTuple

import numpy as np

from probloc_ros.arrays import Floats
from probloc_ros.errors import InputError
from probloc_ros.geometry.pose import Pose
from probloc_ros.goals.roadmap import Roadmap
from probloc_ros.goals.routes import Route, RouteTable
from probloc_ros.maps.rooms import DOORWAY_RADIUS, Location
from probloc_ros.maps.tasks import TaskGraph
from probloc_ros.settings.goals import GoalSettings

_POSITION_TOLERANCE = 0.3  # m of displacement allowed beyond the possible travel
_MIN_TRAVEL_INCREMENT = 0.5  # m; travel is accumulated in increments of at least this, so that jitter adds none.
_MAX_UPDATE_INTERVAL = 5.0  # s; a localizer that publishes less often is assumed to be at rest.
_SAMPLE_COUNT = 64  # particles over which the posterior is averaged


class GoalEstimate(NamedTuple):
    """The probabilities of locations, goals and next tasks in descending order, and the completed tasks."""

    locations: dict[Location, float]
    goals: dict[str, float]
    tasks: dict[str, float]  # The remainder to 1 is the probability of completed goals.
    done: dict[str, tuple[str, ...]]  # the completed tasks of each goal, in order
    relocalized: bool  # whether this update's displacement was classified as a relocalization


class _PositionSample(NamedTuple):
    stamp: float
    point: Floats
    odometry: Pose | None
    distances: Floats  # route length to each task, followed by 0 for "no task left"


class GoalTracker:
    """A recursive estimator of the goal. Call `update` with each particle set from the localizer."""

    def __init__(self, task_graph: TaskGraph, settings: GoalSettings | None = None) -> None:
        self.task_graph = task_graph
        self.settings = settings or GoalSettings()
        self._goals = list(task_graph.goals)
        self._tasks = list(task_graph.tasks)
        tasks = np.array(list(task_graph.tasks.values()), np.float64).T
        self._centres = tasks[:2]
        self._radii = tasks[2]
        self._route_table = RouteTable(Roadmap(task_graph.plan), self._centres)
        self._task_distances = self._compute_task_distances(self._centres)
        self.reset()

    def reset(self) -> None:
        """Restore the uniform prior over goals, with no task completed."""
        self._done: dict[str, tuple[str, ...]] = dict.fromkeys(self._goals, ())
        self._task_priors = np.array([self._compute_task_prior(goal) for goal in self._goals])  # P(task | goal)
        self._joint = self._task_priors / len(self._goals)  # P(goal, task)
        self._last_sample: _PositionSample | None = None
        self._increment_start: Floats = np.zeros(2)

    def update(
        self, stamp: float, particles: Floats, weights: Floats | None = None, odometry: Pose | None = None
    ) -> GoalEstimate:
        """Update with positions (2, n) or poses (3, n). `odometry` helps to distinguish travel from relocalization."""
        points, weights = _validate_particles(stamp, particles, weights)
        mean = points @ weights
        position_sigma = sqrt(((points - mean[:, None]) ** 2).sum(axis=0) @ weights)
        sample_indices = np.searchsorted(weights.cumsum(), (np.arange(_SAMPLE_COUNT) + 0.5) / _SAMPLE_COUNT)
        distances = self._compute_task_distances(np.column_stack([mean, points[:, sample_indices]]))
        relocalized = False
        joint = self._joint
        if position_sigma <= self.settings.max_spread and self.task_graph.plan.locate(mean) is not None:
            relocalized = self._update_posterior(_PositionSample(stamp, mean, odometry, distances[0]))
            # Average the posterior over the uncertainty of the latest position.
            posteriors = self._joint * self._compute_step_likelihood(distances[0], distances[1:], 0.0)[:, None, :]
            joint = (posteriors / posteriors.sum(axis=(1, 2), keepdims=True)).mean(axis=0)
        return GoalEstimate(
            self.task_graph.plan.compute_probabilities(points, weights),
            _sort_by_probability(self._goals, joint.sum(axis=1)),
            _sort_by_probability(self._tasks, joint.sum(axis=0)[:-1]),
            dict(self._done),
            relocalized,
        )

    def find_route_to(self, task: str) -> Route | None:
        """Return the route to `task` from the last accepted position, or None if there is none."""
        return (
            self._route_table.find_route(self._last_sample.point[:, None], self._tasks.index(task))
            if self._last_sample
            else None
        )

    def _update_posterior(self, sample: _PositionSample) -> bool:
        """Apply the likelihood of the step to `sample` unless it is a relocalization. Return whether it is."""
        previous = self._last_sample
        self._last_sample = sample
        relocalized = previous is not None and not self._is_travel(previous, sample)
        if previous is None or relocalized:
            previous = sample
            self._increment_start = sample.point
        step_length = dist(previous.point, sample.point)
        reached = self._find_reached_tasks(previous.point, sample.point)
        starts = np.tile(previous.distances, (len(self._goals), 1))
        for row, goal in enumerate(self._goals if reached else ()):
            while task := next(
                (task for task in self.task_graph.get_ready_tasks(goal, self._done[goal]) if task in reached), None
            ):
                # Split the step at the task's centre, so that the result is independent of the pose rate.
                centre = self._task_distances[self._tasks.index(task)]
                self._done[goal] += (task,)
                self._task_priors[row] = self._compute_task_prior(goal)
                self._joint[row] = self._task_priors[row] * (
                    self._joint[row] @ self._compute_step_likelihood(starts[row], centre, step_length)
                )
                starts[row] = centre
        self._joint = self._joint * self._compute_step_likelihood(starts, sample.distances, step_length)
        self._joint /= self._joint.sum()
        if (increment := dist(self._increment_start, sample.point)) >= _MIN_TRAVEL_INCREMENT:
            switch_probability = -expm1(-increment / self.settings.persistence)
            self._joint += switch_probability * (self._task_priors / len(self._goals) - self._joint)
            self._increment_start = sample.point
        return relocalized

    def _is_travel(self, previous: _PositionSample, sample: _PositionSample) -> bool:
        step_length = dist(previous.point, sample.point)
        max_travel = self.settings.max_speed * min(max(sample.stamp - previous.stamp, 0.0), _MAX_UPDATE_INTERVAL)
        if previous.odometry and sample.odometry:
            max_travel = 1.2 * dist(previous.odometry[:2], sample.odometry[:2])
        # A short jump through a wall changes some route length by much more than its own length.
        has_route = np.isfinite(previous.distances + sample.distances)
        max_route_change = abs(previous.distances[has_route] - sample.distances[has_route]).max()
        return bool(
            step_length <= max_travel + _POSITION_TOLERANCE and max_route_change <= 2 * (max_travel + DOORWAY_RADIUS)
        )

    def _find_reached_tasks(self, start: Floats, end: Floats) -> list[str]:
        """Return the tasks whose discs the segment from `start` to `end` touches with no wall in between."""
        step = end - start
        offsets = self._centres - start[:, None]
        nearest = step[:, None] * np.clip(step @ offsets / (step @ step + 1e-12), 0.0, 1.0)
        touched = np.flatnonzero(np.hypot(*(offsets - nearest)) <= self._radii)
        if not len(touched):
            return []
        route_lengths = self._route_table.compute_distances(start[:, None] + nearest[:, touched])
        return [
            self._tasks[t]
            for t, row in zip(touched, route_lengths, strict=True)
            if row[t] <= self._radii[t] + _POSITION_TOLERANCE
        ]

    def _compute_step_likelihood(self, before: Floats, after: Floats, step_length: float) -> Floats:
        """Return the likelihood of a step for each task. For an unreachable task, the progress is -`step_length`."""
        with np.errstate(invalid="ignore"):
            progress = np.where(np.isfinite(before + after), before - after, -step_length)
        likelihoods: Floats = np.exp(np.clip(self.settings.efficiency * progress, -50.0, 50.0))
        return likelihoods

    def _compute_task_prior(self, goal: str) -> Floats:
        ready = self.task_graph.get_ready_tasks(goal, self._done[goal])
        return np.array([*(task in ready for task in self._tasks), not ready], np.float64) / max(len(ready), 1)

    def _compute_task_distances(self, points: Floats) -> Floats:
        return np.column_stack([self._route_table.compute_distances(points), np.zeros(points.shape[1])])


def _validate_particles(stamp: float, particles: Floats, weights: Floats | None) -> tuple[Floats, Floats]:
    """Return the positions (2, n) and normalized weights. Raise InputError if they are invalid."""
    points = np.asarray(particles, np.float64)
    if points.ndim != 2 or len(points) not in (2, 3) or not (points.size and isfinite(stamp + points[:2].sum())):
        raise InputError(f"Particles of shape {points.shape} at time {stamp}: give finite values, shaped (3, n).")
    weights = np.ones(points.shape[1]) if weights is None else np.asarray(weights, np.float64)
    if weights.shape != points.shape[1:] or weights.min() < 0 or not 0 < weights.sum() < np.inf:
        raise InputError("Give one weight for each particle, none negative and not all zero.")
    return points[:2], weights / weights.sum()


def _sort_by_probability(names: list[str], probabilities: Floats) -> dict[str, float]:
    return dict(sorted(zip(names, probabilities.tolist(), strict=True), key=lambda entry: -entry[1]))
