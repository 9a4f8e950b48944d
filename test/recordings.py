"""Short simulated drives, recorded as bags with configurable topics, frames and storage."""

import csv
import io
from contextlib import redirect_stderr, redirect_stdout
from functools import cache
from typing import NamedTuple
from unittest.mock import patch

import numpy as np

from probloc_ros.cli.app import main
from probloc_ros.geometry.pose import Pose
from probloc_ros.geometry.se3 import IDENTITY, to_se3
from probloc_ros.geometry.transform_tree import Transform
from probloc_ros.io.bag_writer import BagWriter
from probloc_ros.io.messages import Command
from probloc_ros.io.trajectories import Trajectory
from probloc_ros.maps.grid import OccupancyGrid
from probloc_ros.settings.simulator import SimulatorSettings
from probloc_ros.simulation.run import Simulation

MOUNT = Pose(0.2, 0.1, 0.5)


class Drive(NamedTuple):
    map: OccupancyGrid
    steps: list
    truth: Trajectory

    @property
    def start(self):
        return self.steps[0].truth

    def errors(self, trajectory):
        """Return the position error of each pose of `trajectory`, in metres."""
        return np.hypot(*(trajectory.poses[:2] - self.truth.poses[:2]))


@cache
def simulate_drive(duration=8.0, **settings):
    mount = dict(zip(("mount_x", "mount_y", "mount_yaw"), MOUNT, strict=True))
    simulation = Simulation(SimulatorSettings(**{"seed": 1, "rays": 180, **mount, **settings}, duration=duration))
    steps = list(simulation.steps())
    stamps = np.array([step.observation.scan.stamp for step in steps])
    return Drive(simulation.map, steps, Trajectory(stamps, np.array([step.truth for step in steps]).T))


def record_bag(
    path,
    run=None,
    *,
    storage="mcap",
    namespace="",
    frames=("odom", "base_footprint", "base_link", "laser"),
    topics=("scan", "tf", "tf_static", "odom", "map"),
    mount=MOUNT,
    alter=lambda scan: scan,
    extra=lambda bag, step: None,
):
    """Write `run` to `path`. `alter(scan)` modifies each scan; `extra(bag, step)` writes additional messages."""
    run, (odom, footprint, base, lidar) = run or simulate_drive(), frames
    with BagWriter(path, storage) as bag:

        def publish(topic, stamp, *transforms):
            bag.write_transforms(transforms, static=topic == "tf_static", received=stamp, namespace=namespace)

        start = run.truth.stamps[0]
        fixed = [Transform(0.0, footprint, base, IDENTITY), Transform(0.0, base, lidar, to_se3(mount))]
        if "map" in topics:
            bag.write_grid(start, run.map)
        if "tf_static" in topics:
            publish("tf_static", start, *fixed)
        for step in run.steps:
            scan, stamp = step.observation.scan, step.observation.scan.stamp
            odometry = Transform(stamp, odom, footprint, to_se3(step.observation.odometry))
            if "tf" in topics:
                publish("tf", stamp, odometry)
            if "fixed_on_tf" in topics:
                publish("tf", stamp, *(each._replace(stamp=stamp + 0.1) for each in fixed))
            if "odom" in topics:
                bag.write_odometry(odometry, topic=f"{namespace}/odom")
            if "cmd_vel" in topics:
                bag.write_command(Command(stamp, *step.twist))
            if "truth" in topics:
                bag.write_pose("/ground_truth", stamp, step.truth)
            if "scan" in topics:
                bag.write_scan(alter(scan._replace(frame=lidar)), f"{namespace}/scan", received=stamp + 0.01)
            extra(bag, step)
    return path


class CommandResult(NamedTuple):
    status: int
    out: str
    err: str


def run_probloc(*arguments):
    """Run the `probloc` command in this process and capture its exit status and output."""
    out, err, argv = io.StringIO(), io.StringIO(), ["probloc", *map(str, arguments)]
    with patch("sys.argv", argv), patch.dict("os.environ"), redirect_stdout(out), redirect_stderr(err):
        try:
            main()
        except SystemExit as end:
            if isinstance(end.code, str):
                return CommandResult(1, out.getvalue(), err.getvalue() + end.code + "\n")
            return CommandResult(end.code or 0, out.getvalue(), err.getvalue())
    raise AssertionError("The command must exit.")


def read_pose_rows(directory):
    with (directory / "poses.csv").open() as file:
        return list(csv.DictReader(file))
