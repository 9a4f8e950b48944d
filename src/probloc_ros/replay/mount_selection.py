"""Decides between the candidate mounts of a lidar by localizing the first scans with each."""

from contextlib import suppress
from dataclasses import replace
from itertools import islice
from math import acos, degrees

from probloc_ros.errors import InputError
from probloc_ros.geometry.pose import Pose
from probloc_ros.geometry.se3 import rotate
from probloc_ros.io.bag_reader import Bag
from probloc_ros.localizer.localizer import Localizer
from probloc_ros.maps.prepared import PreparedMap
from probloc_ros.replay.discovery import ReplayInputs
from probloc_ros.replay.feed import MessageFeed

_TRIAL_SCAN_COUNT = 20
_MIN_FITNESS_GAIN = 0.05  # by which a candidate must beat a likelier one; a symmetric room fits its mirror image
_MIN_REPORTED_TILT = 5.0  # degrees


def select_mount(
    bag: Bag, inputs: ReplayInputs, map: PreparedMap, initial_pose: Pose | None, is_upside_down: bool
) -> ReplayInputs:
    """Return `inputs` with only the candidate mount that fits the map best, and a note on any assumed tilt."""
    trials = [replace(inputs, mount_candidates=[mount]) for mount in inputs.mount_candidates]
    if not trials:
        return inputs
    best = trials[0]
    if len(trials) > 1:
        scores = [_measure_fitness(bag, trial, map, initial_pose) for trial in trials]
        best = next(
            trial for trial, score in zip(trials, scores, strict=True) if score >= max(scores) - _MIN_FITNESS_GAIN
        )
    (mount,) = best.mount_candidates
    tilt = degrees(acos(min(max(rotate(mount.rigid, (0.0, 0.0, 1.0))[2], -1.0), 1.0)))
    if tilt < _MIN_REPORTED_TILT or is_upside_down:
        return best
    note = f'The lidar "{mount.child}" was assumed to be tilted by {tilt:.0f} degrees, from the gravity at its IMU.'
    return replace(best, assumptions=[*best.assumptions, note])


def _measure_fitness(bag: Bag, inputs: ReplayInputs, map: PreparedMap, initial_pose: Pose | None) -> float:
    """Return the mean fitness of the first scans; a scan that cannot be used counts as 0."""
    localizer = Localizer(map, inputs.settings)
    if initial_pose is not None:
        localizer.set_pose(initial_pose)
    feed = MessageFeed(bag, inputs)
    fitnesses = []
    for arrival in islice(feed, _TRIAL_SCAN_COUNT):
        fitnesses.append(0.0)
        if observation := arrival.paired.observation:
            with suppress(InputError):
                estimate = localizer.observe(observation)
                feed.pairing.add_estimated_odometry(estimate.stamp, estimate.odometry)
                fitnesses[-1] = max(0.0, estimate.fitness)
    return sum(fitnesses) / max(len(fitnesses), 1)
