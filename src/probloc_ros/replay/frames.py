"""Finds the odometry and base frames in a recorded transform tree."""

import re
from collections.abc import Iterable

from probloc_ros.errors import InputError
from probloc_ros.geometry.se3 import extract_tilt, normalize_rotation
from probloc_ros.geometry.transform_buffer import TransformBuffer
from probloc_ros.geometry.transform_tree import Link, TransformTree
from probloc_ros.replay.inspection import BagInspection

_BASE_NAMES = ("base_footprint", "base_link")
_ODOMETRY_NAME = re.compile(r"(^|[/_])odom")
_GLOBAL_NAME = re.compile(r"(^|[/_])(map|world|earth|utm)$")


def list_ancestors(tree: TransformTree, frame: str) -> list[str]:
    """Return `frame`, followed by all its ancestors, nearest first."""
    frames = [frame]
    for descendant in frames:
        frames += [parent for parent, child in tree.links if child == descendant and parent not in frames]
    return frames


def freeze_attitude_links(inspection: BagInspection, odom_override: str | None) -> list[Link]:
    """Replace each link that is only an IMU's orientation by its initial roll and pitch, and return those links.

    Such a link rotates and has no translation. It starts at a root of the tree, as an IMU filter's does, or at a frame
    named CHILD_initial, as in Unitree's driver. A joint of the robot does neither.
    """
    tree = inspection.tree
    robot_frames = {frame for lidar in inspection.lidar_frames for frame in list_ancestors(tree, lidar)}
    frozen_links = []
    for link in sorted(inspection.rotating_links - inspection.translating_links):
        parent, child = link
        first = inspection.first_transforms[link]
        is_root = list_ancestors(tree, parent) == [parent] and not _find_base_frames([parent], "")
        is_attitude = not any(first.rigid[:3]) and (is_root or parent == f"{child}_initial")
        if not is_attitude or child not in robot_frames or parent == odom_override:
            continue
        frozen_links.append(link)
        tree.links.pop(link, None)
        if not any(child == other_child for _, other_child in tree.links) and (
            rigid := normalize_rotation(first.rigid)
        ):
            inspection.static_transforms.append(first._replace(rigid=extract_tilt(rigid)))
            tree.add(inspection.static_transforms[-1], static=True)
    return frozen_links


def find_robot_frame(tree: TransformTree, lidar: str, default_base: str) -> str:
    """Return a frame on the robot: `lidar`, unless TF has a base frame to which the lidar is not connected."""
    bases = _find_base_frames(_list_frames(tree), default_base)
    if not bases or any(tree.find_route(base, lidar) is not None for base in bases):
        return lidar
    if len({base.rpartition("/")[0] for base in bases}) > 1:
        raise InputError(
            f'no transform leads to the lidar "{lidar}". Pick one of {", ".join(bases)} with --base-frame.'
        )
    return bases[0]


def find_odometry_frame(
    inspection: BagInspection, robot: str, defaults: Iterable[str], global_frame: str
) -> str | None:
    """Return the frame in which `robot` moves. Transforms that another localizer published above it are ignored."""
    ancestors = list_ancestors(inspection.tree, robot)
    dynamic_links = [
        link
        for link, value in inspection.tree.links.items()
        if link[1] in ancestors and isinstance(value, TransformBuffer)
    ]
    parents = {parent for parent, _ in dynamic_links if parent != global_frame and not _GLOBAL_NAME.search(parent)}
    candidates = [frame for frame in ancestors[1:] if frame in parents]
    named = [frame for frame in defaults if frame in candidates] + list(filter(_ODOMETRY_NAME.search, candidates))
    # A frame with another name must show motion, since ROS 1 and some drivers repeat fixed transforms on /tf.
    moving = {link[0] for link in dynamic_links if link in inspection.translating_links}
    body = {frame for base in _find_base_frames(ancestors, "") for frame in ancestors[: ancestors.index(base) + 1]}
    return next(iter(named + [frame for frame in reversed(candidates) if frame in moving - body]), None)


def find_base_frame(tree: TransformTree, robot: str, odom: str | None, default: str, fallback: str) -> str:
    """Return the base frame, among the frames that are connected to `robot` without passing through `odom`."""
    for base in _find_base_frames(_list_frames(tree), default):
        route = tree.find_route(base, robot)
        if route is not None and not any(odom in link or _GLOBAL_NAME.search(link[0]) for link, _ in route):
            return base
    ancestors = list_ancestors(tree, robot)
    root = ancestors[-1] if len(ancestors) > 1 else default
    return next((frame for frame in ancestors if (odom, frame) in tree.links), fallback or root)


def _list_frames(tree: TransformTree) -> list[str]:
    return sorted({frame for link in tree.links for frame in link})


def _find_base_frames(frames: list[str], default: str) -> list[str]:
    return [frame for name in (default, *_BASE_NAMES) for frame in frames if name in (frame, frame.rpartition("/")[2])]
