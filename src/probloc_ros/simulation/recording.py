"""Recording of a simulation as a ROS 2 bag, with its map and ground truth."""

from collections import deque
from collections.abc import Callable
from pathlib import Path

import numpy as np

from probloc_ros.errors import InputError
from probloc_ros.geometry.transform_tree import Transform
from probloc_ros.io.bag_writer import BagWriter
from probloc_ros.io.map_writer import save_grid
from probloc_ros.io.messages import Command
from probloc_ros.io.staging import write_atomically
from probloc_ros.io.trajectories import write_tum
from probloc_ros.simulation.cloud_sensor import get_cloud_fields
from probloc_ros.simulation.message_faults import compute_odometry_stamp, split_cloud, split_scan
from probloc_ros.simulation.run import Simulation
from probloc_ros.simulation.ticks import BASE, MAP, generate_ticks, make_initial_covariance, make_mount_transform

_OUTPUT_NAMES = ("bag", "map.yaml", "map.pgm", "truth.tum")
_GYRO_BIAS, _GYRO_NOISE = 0.01, 0.005  # rad/s


def record(
    simulation: Simulation, output_directory: Path, storage: str = "mcap", on_scan: Callable[[], object] = lambda: None
) -> int:
    """Atomically write bag/, map.yaml, map.pgm and truth.tum to `output_directory`. Return the scan count."""
    if existing_names := [name for name in _OUTPUT_NAMES if (output_directory / name).exists()]:
        raise InputError(
            f"{output_directory / existing_names[0]} exists already. Remove it, or choose another directory."
        )
    settings = simulation.settings
    start_stamp = simulation.epoch
    true_poses = []
    with (
        write_atomically(output_directory) as temporary_directory,
        BagWriter(temporary_directory / "bag", storage) as bag,
    ):
        bag.write_grid(start_stamp, simulation.map)
        bag.write_transforms([make_mount_transform(settings, start_stamp)], static=True)
        if simulation.initial_pose:
            bag.write_pose("/initialpose", start_stamp, simulation.initial_pose, make_initial_covariance())
        rng = np.random.default_rng(settings.seed)
        in_transit: deque[tuple[Transform, Command]] = deque()  # odometry that has not been received yet
        for odometry, velocity, step, true_turn_rate in generate_ticks(simulation.steps(), settings):
            in_transit.append((odometry._replace(stamp=compute_odometry_stamp(odometry.stamp, settings)), velocity))
            while in_transit and in_transit[0][0].stamp <= odometry.stamp:
                bag.write_transforms([in_transit[0][0]])
                bag.write_odometry(*in_transit.popleft())
            bag.write_command(velocity)
            if settings.gyro:
                bag.write_imu(odometry.stamp, BASE, (0.0, 0.0, true_turn_rate + rng.normal(_GYRO_BIAS, _GYRO_NOISE)))
            if step:
                for cloud in split_cloud(step.cloud, settings.sectors) if step.cloud else ():
                    bag.write_cloud(cloud.stamp, cloud.frame, get_cloud_fields(cloud), received=odometry.stamp)
                for scan in () if step.cloud else split_scan(step.observation.scan, settings.sectors):
                    bag.write_scan(scan, received=odometry.stamp)
                for stamp, pose, covariance, _ in step.measurements:
                    message = bag.builder.build_pose_with_covariance(stamp, MAP, pose, covariance)
                    bag.write("/pose_measurement", odometry.stamp, message)
                bag.write_pose("/true_pose", step.observation.scan.stamp, step.truth)
                true_poses.append((step.observation.scan.stamp, *step.truth))
                on_scan()
        table = np.array(true_poses).T
        write_tum(temporary_directory / "truth.tum", table[0], table[1:])
        save_grid(simulation.map, temporary_directory / "map.yaml")
    return len(true_poses)
