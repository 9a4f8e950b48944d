"""Determines which topics and frames of a recording to localize from."""

from contextlib import suppress
from dataclasses import dataclass, replace
from math import isfinite
from pathlib import PurePosixPath

from probloc_ros.errors import InputError
from probloc_ros.geometry.transform_buffer import TIME_JUMP_THRESHOLD
from probloc_ros.geometry.transform_tree import Link, Transform
from probloc_ros.io.bag_reader import Bag
from probloc_ros.io.messages import normalize_frame_id
from probloc_ros.io.pose_measurements import MEASUREMENT_TOPIC
from probloc_ros.io.topics import filter_by_namespace, select_topic
from probloc_ros.replay import frames
from probloc_ros.replay.inspection import BagInspection, inspect_bag
from probloc_ros.replay.mounts import build_mount_candidates
from probloc_ros.replay.overrides import InputOverrides
from probloc_ros.replay.sensor_topics import select_scan_topic
from probloc_ros.settings import Settings


@dataclass(frozen=True)
class ReplayInputs:
    """The topics and transforms to feed to the localizer."""

    settings: Settings  # with the discovered frames, motion source and motion topic
    scan_topics: list[str]
    tf_topics: list[str]
    static_topics: list[str]
    motion_topic: str | None
    imu_topic: str | None  # of a gyro beside the odometry
    initial_pose_topic: str | None
    measurement_topic: str | None
    static_transforms: list[Transform]  # available from the start, because they are latched
    mount_candidates: list[Transform]  # for a lidar whose mount is not taken from TF; the first is used
    links: set[Link]  # the links to read from the TF topics
    scan_lag: float  # s; the scans' delay from stamp to arrival, minus the odometry's
    recorder_clock_offset: float  # s by which the recorder's clock is ahead of the stamps, as under simulated time
    assumptions: list[str]

    def describe_inputs(self) -> dict[str, str]:
        """Return the selected inputs as text, by label."""
        settings = self.settings
        transform = f"{', '.join(self.tf_topics)}, {settings.odom_frame_id} to {settings.base_frame_id}"
        motion = self.motion_topic or transform
        if settings.motion_source == "lidar":
            motion = f"the scans and {self.motion_topic}" if self.motion_topic else "the scans alone"
        elif self.imu_topic:
            motion += f", with the turns from {self.imu_topic}"
        inputs = {"scans": ", ".join(self.scan_topics), "motion": motion, "base frame": settings.base_frame_id}
        return inputs | ({"measurements": self.measurement_topic} if self.measurement_topic else {})


def discover_inputs(bag: Bag, settings: Settings, overrides: InputOverrides) -> ReplayInputs:
    """Return the inputs. If they are ambiguous, raise an InputError that names the candidates and the option."""
    requested_topics = overrides.scan_topics or ("", *settings.extra_scan_topics)
    scan_topics = sorted({select_scan_topic(bag, name, settings.scan_topic) for name in requested_topics})
    with suppress(InputError):
        inputs = _resolve_inputs(bag, inspect_bag(bag, scan_topics), scan_topics, settings, overrides)
        if not inputs.assumptions:
            return inputs
    # A missing input may start later in the recording.
    return _resolve_inputs(bag, inspect_bag(bag, scan_topics, read_all_motion=True), scan_topics, settings, overrides)


def _resolve_inputs(
    bag: Bag, inspection: BagInspection, scan_topics: list[str], settings: Settings, overrides: InputOverrides
) -> ReplayInputs:
    tree = inspection.tree
    scan_topic = scan_topics[0]
    base, odom = _validate_frame_overrides(bag, inspection, overrides)
    attitude_links = frames.freeze_attitude_links(inspection, odom)
    assumptions = [
        f'The transform from "{parent}" to "{child}" only rotates, so it was not used as odometry.'
        for parent, child in attitude_links
    ]
    default_base = normalize_frame_id(settings.base_frame_id)
    default_odom = normalize_frame_id(settings.odom_frame_id)
    robot = base or frames.find_robot_frame(tree, min(inspection.lidar_frames), default_base)
    odom_names = [default_odom, *(parent for parent, _ in inspection.odometry_links.values())]
    odom = odom or frames.find_odometry_frame(
        inspection, robot, odom_names, normalize_frame_id(settings.global_frame_id)
    )

    has_tf = odom is not None and isfinite(tree.get_latest_stamp(odom, robot))
    source, motion_topic = _select_motion_source(bag, inspection, scan_topic, settings, overrides, has_tf)
    odometry_parent, odometry_child = inspection.odometry_links.get(motion_topic or "", ("", ""))
    if overrides.odom_frame and not has_tf and odometry_parent != odom:
        raise InputError(f'{bag.path}: no transform moves "{robot}" in "{odom}". Check --odom-frame.')
    if source == "lidar" and settings.motion_source != "lidar":
        gyro = f", and the rotation from {motion_topic}" if motion_topic else ""
        assumptions.append(f"The bag has no odometry, so motion was taken from the scans (motion_source: lidar){gyro}.")
    base = base or frames.find_base_frame(tree, robot, odom, default_base, odometry_child)
    odom = odometry_parent or odom or default_odom

    mounts = build_mount_candidates(bag, inspection, base, source, overrides, assumptions)
    imu = inspection.imus.get(motion_topic or "")
    motion_route = tree.find_route(odom if source == "tf" else imu.frame if imu else odometry_child or base, base) or []
    lidar_routes = [tree.find_route(base, lidar) for lidar in inspection.lidar_frames - {each.child for each in mounts}]
    imu_topic = None if source == "lidar" else _select_imu_topic(bag, inspection, scan_topic, settings.imu_topic)
    imu_route = tree.find_route(base, inspection.imus[imu_topic].frame) if imu_topic else None
    links = {link for route in (motion_route, imu_route, *lidar_routes) for link, _ in route or []}
    motion_links = [link for link, _ in motion_route if link in inspection.delays]
    motion_inputs: list[str | Link] = [motion_topic] if motion_topic else [*motion_links]
    motion_delay = max(map(inspection.get_median_delay, motion_inputs), default=0.0)
    lag = inspection.get_median_delay(scan_topic) - motion_delay - settings.scan_time_offset
    odom_topic = motion_topic if motion_topic and source == "odom" else settings.odom_topic
    return ReplayInputs(
        settings=replace(settings, base_frame_id=base, odom_frame_id=odom, motion_source=source, odom_topic=odom_topic),
        scan_topics=scan_topics,
        tf_topics=inspection.tf_topics if links else [],
        static_topics=inspection.static_topics,
        motion_topic=motion_topic,
        imu_topic=imu_topic,
        initial_pose_topic=_select_initial_pose_topic(bag, scan_topic) if overrides.recorded_start else None,
        measurement_topic=_select_measurement_topic(bag, scan_topic, assumptions),
        static_transforms=[each for each in reversed(inspection.static_transforms) if each[1:3] in links],
        mount_candidates=mounts,
        links=links - set(attitude_links),
        scan_lag=lag if source in ("tf", "odom") else 0.0,
        recorder_clock_offset=lag if source == "cmd_vel" and abs(lag) > TIME_JUMP_THRESHOLD else 0.0,
        assumptions=assumptions,
    )


def _validate_frame_overrides(
    bag: Bag, inspection: BagInspection, overrides: InputOverrides
) -> tuple[str | None, str | None]:
    """Return the user's base and odometry frames, which must be in the bag."""
    base, odom = (name and normalize_frame_id(name) for name in (overrides.base_frame, overrides.odom_frame))
    links = (*inspection.tree.links, *inspection.odometry_links.values())
    known = {frame for link in links for frame in link if frame} | inspection.lidar_frames
    for name, option in ((base, "--base-frame"), (odom, "--odom-frame")):
        if name and name not in known:
            raise InputError(f'{bag.path}: has no frame "{name}". Give {option} one of {", ".join(sorted(known))}.')
    return base, odom


def _select_initial_pose_topic(bag: Bag, scan_topic: str) -> str:
    topics = [topic for topic in bag.find_topics("PoseWithCovarianceStamped") if topic.endswith("/initialpose")]
    if len(topics := filter_by_namespace(topics, scan_topic)) == 1:
        return topics[0]
    problem = f"has several initial pose topics, {', '.join(topics)}" if topics else "has no /initialpose to start from"
    raise InputError(f"{bag.path}: {problem}. Give --initial-pose, or leave out --recorded-start to search the map.")


def _select_measurement_topic(bag: Bag, scan_topic: str, assumptions: list[str]) -> str | None:
    """Return the topic in the scans' namespace or the closest parent of it. Any other may be another robot's."""
    namespaces = PurePosixPath(scan_topic).parents
    topics = [
        topic for topic in bag.find_topics("PoseWithCovarianceStamped") if topic.endswith(f"/{MEASUREMENT_TOPIC}")
    ]
    selected = max((topic for topic in topics if PurePosixPath(topic).parent in namespaces), key=len, default=None)
    if topics and not selected:
        assumptions.append(f"{', '.join(topics)} was not used, because {scan_topic} is in another namespace.")
    return selected


def _select_motion_source(
    bag: Bag, inspection: BagInspection, scan_topic: str, settings: Settings, overrides: InputOverrides, has_tf: bool
) -> tuple[str, str | None]:
    """Return the motion source and its topic: the requested one, or else the best that the bag has."""
    odometry_topics = bag.find_topics("Odometry")
    source = "odom" if overrides.odom_topic else settings.motion_source
    if source == "tf" and has_tf:
        return source, None
    if source == "odom" or (source == "tf" and odometry_topics):
        topics = odometry_topics if overrides.odom_topic else filter_by_namespace(odometry_topics, scan_topic)
        return "odom", select_topic(bag, topics, "Odometry", "--odom-topic", overrides.odom_topic, settings.odom_topic)
    if source == "cmd_vel":
        topics = filter_by_namespace(bag.find_topics("Twist", "TwistStamped"), scan_topic)
        return source, select_topic(bag, topics, "Twist", "--set cmd_vel_topic=NAME", None, settings.cmd_vel_topic)
    return "lidar", _select_imu_topic(bag, inspection, scan_topic, settings.imu_topic)


def _select_imu_topic(bag: Bag, inspection: BagInspection, scan_topic: str, name: str) -> str | None:
    """Return the topic `name`. If that is the default, any gyro is accepted; the lidar's own shares its clock."""
    if name == "none":
        return None
    if name != Settings.imu_topic:
        return select_topic(bag, sorted(inspection.imus), "Imu", "--set imu_topic=", name)
    candidates = filter_by_namespace(
        sorted(topic for topic, imu in inspection.imus.items() if imu.has_gyro), scan_topic
    )
    return min(candidates, key=lambda topic: not topic.endswith(f"/{name}"), default=None)
