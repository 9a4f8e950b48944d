"""Derives a replay's initial pose from a reference trajectory."""

from math import dist

import numpy as np

from probloc_ros.geometry.pose import Pose
from probloc_ros.io.trajectories import Trajectory
from probloc_ros.replay.playback import synchronize_offline
from probloc_ros.replay.run import Replay

MAX_ODOMETRY_DISTANCE = 5.0  # m over which odometry is trusted to carry a pose back to the first scan


def find_start_pose(replay: Replay, reference: Trajectory) -> Pose | None:
    """Return the pose of `reference` nearest in time to the first scan, moved to that scan by the odometry.

    AMCL publishes only after the robot has moved, so its first pose in a bag is usually later than the first scan.
    Return None if the robot drove more than MAX_ODOMETRY_DISTANCE before that pose, or the bag ends before it.
    """
    scans = (paired.observation for paired in synchronize_offline(replay.bag, replay.inputs) if paired.observation)
    if (first := next(scans, None)) is None:
        return None
    row = np.abs(reference.stamps - first.scan.stamp).argmin()
    stamp = reference.stamps[row]
    previous = current = first
    distance = 0.0
    while current.scan.stamp < stamp:
        if (following := next(scans, None)) is None or distance > MAX_ODOMETRY_DISTANCE:
            return None
        previous, current = current, following
        distance += dist(previous.odometry[:2], current.odometry[:2])
    nearest = min(previous, current, key=lambda observation: abs(observation.scan.stamp - stamp))
    return Pose(*reference.poses[:, row].tolist()).compose(nearest.odometry.between(first.odometry))
