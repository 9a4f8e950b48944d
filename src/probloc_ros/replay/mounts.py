"""Supplies the mount of a lidar that the recording's TF lacks, or that the user overrides."""

from math import atan2, cos, dist, hypot, sin

from probloc_ros.errors import InputError
from probloc_ros.geometry.se3 import IDENTITY, Rigid, compose, rotate, to_se2, to_se3
from probloc_ros.geometry.transform_tree import Transform
from probloc_ros.io.bag_reader import Bag
from probloc_ros.replay.inspection import BagInspection
from probloc_ros.replay.overrides import InputOverrides

Vector = tuple[float, float, float]
_MIN_GRAVITY = 0.5  # in g or in m/s^2; below it, the driver has subtracted gravity
_MIN_CANDIDATE_ANGLE = 0.1  # rad; the cloud projection corrects a smaller tilt error by itself
_UP = (0.0, 0.0, 1.0)


def build_mount_candidates(
    bag: Bag, inspection: BagInspection, base: str, source: str, overrides: InputOverrides, assumptions: list[str]
) -> list[Transform]:
    """Return the possible static transforms from `base` to the lidar, the likeliest first; none if TF's is used."""
    tree = inspection.tree
    unconnected = sorted(lidar for lidar in inspection.lidar_frames if tree.find_route(base, lidar) is None)
    is_overridden = overrides.mount is not None or overrides.upside_down
    if not (lidars := unconnected or (sorted(inspection.lidar_frames) if is_overridden else [])):
        return []
    if len(lidars) > 1:
        names = ", ".join(lidars)
        raise InputError(f"{bag.path}: --mount applies to one lidar, and {names} each need it. Give one --scan-topic.")
    (lidar,) = lidars
    if lidar == base:
        raise InputError(f'{bag.path}: the scans are in the base frame "{base}" itself. Leave out --mount.')
    if not is_overridden:
        assumptions.append(
            f'The bag has no transform from "{base}" to the lidar "{lidar}", so the lidar was assumed to be at the '
            "base, facing forward, and the poses are the lidar's. Give its pose with --mount X Y YAW."
        )
    recorded = tree.lookup(base, lidar, tree.get_latest_stamp(base, lidar))
    mount = to_se3(overrides.mount or to_se2(recorded or IDENTITY), overrides.upside_down)
    if source != "lidar" or recorded or overrides.upside_down:  # Odometry may contain the tilt already.
        return [Transform(0.0, base, lidar, mount)]
    # With --mount, only --upside-down turns the lidar over.
    up_vectors = [up for up in _list_up_vectors(inspection, lidar) if up[2] > 0 or not is_overridden] or [_UP]
    return [Transform(0.0, base, lidar, compose(mount, _compute_levelling(up))) for up in up_vectors]


def _list_up_vectors(inspection: BagInspection, lidar: str) -> list[Vector]:
    """Return the possible directions of "up" in the lidar's frame, from the gravity that its own IMU measures.

    An IMU that TF connects to the lidar gives one. An IMU that has the lidar's frame id may still have other axes:
    Livox's are aligned, a RoboSense Airy's are (-y, -x, -z), and those of any other say nothing.
    """
    tree = inspection.tree
    for topic, imu in inspection.imus.items():
        imu_pose = tree.lookup(lidar, imu.frame, tree.get_latest_stamp(lidar, imu.frame))
        if not (imu_pose and (gravity := hypot(*imu.acceleration)) > _MIN_GRAVITY):
            continue
        x, y, z = (component / gravity for component in rotate(imu_pose, imu.acceleration))
        if imu.frame != lidar:
            return [(x, y, z)]
        aligned, airy = (x, y, z), (-y, -x, -z)
        distinct: list[Vector] = []
        for up in (airy, aligned, _UP) if "rslidar" in topic + lidar else (aligned, airy, _UP):
            if all(dist(up, other) > _MIN_CANDIDATE_ANGLE for other in distinct):
                distinct.append(up)
        return distinct
    return []


def _compute_levelling(up: Vector) -> Rigid:
    """Return the roll and pitch of a frame in which the vertical is `up`."""
    x, y, z = up
    pitch = atan2(-x, hypot(y, z))
    roll = atan2(y, z)
    return compose((0, 0, 0, 0, sin(pitch / 2), 0, cos(pitch / 2)), (0, 0, 0, sin(roll / 2), 0, 0, cos(roll / 2)))
