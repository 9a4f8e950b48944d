"""Parameter values that are within their bounds, but that the running node has to refuse."""

from pathlib import Path
from typing import Any

from rcl_interfaces.msg import SetParametersResult
from rclpy.node import Node

from probloc_ros.errors import InputError
from probloc_ros.io.initial_pose import InitialPose
from probloc_ros.maps.grid import OccupancyGrid
from probloc_ros.maps.world import Map
from probloc_ros.relocalization.search_area import load_search_mask
from probloc_ros.ros.localizer.map_input import load_map_file
from probloc_ros.settings.node import Parameters

_FIXED_INPUTS = ("/tf_static", "/clock", "initialpose", "pose_measurement")


def check_topics(node: Node, settings: Parameters) -> None:
    """Raise InputError for a topic with two uses, which would mix types or feed the node its own output."""
    topics = {"odom": settings.odom_topic, "cmd_vel": settings.cmd_vel_topic, "lidar": settings.imu_topic}
    motion = [topics[settings.motion_source]] if settings.motion_source in topics else []
    used_topics = {publisher.topic_name for publisher in node.publishers}
    for topic in (*_FIXED_INPUTS, *{settings.scan_topic, *settings.extra_scan_topics}, settings.map_topic, *motion):
        if (resolved := node.resolve_topic_name(topic)) in used_topics:
            raise InputError(f'The topic "{resolved}" has another use in this node. Choose a different one.')
        used_topics.add(resolved)


def check_search_mask(settings: Parameters) -> None:
    """Raise InputError if `search_mask_file` is set and cannot be read."""
    if settings.search_mask_file:
        load_search_mask(settings.search_mask_file)


def load_new_map(old: Parameters, new: Parameters, pose: InitialPose | None) -> Map | None:
    """Load `map_file` if it has changed or comes with a `pose`, so that an invalid file or pose fails the request."""
    if not new.map_file or (new.map_file == old.map_file and not pose):
        return None
    if not Path(new.map_file).expanduser().is_file():
        raise InputError(f'map_file: there is no file "{new.map_file}". Check the path.')
    try:
        loaded_map = load_map_file(new.map_file)
        if pose:
            grid = loaded_map if isinstance(loaded_map, OccupancyGrid) else loaded_map.to_grid()
            pose.check_near_map(grid.origin, grid.cells.shape, grid.resolution)
    except InputError as error:
        raise InputError(f"map_file: {error}") from None
    return loaded_map


def reject_plugin_changes(parameters: list[Any]) -> SetParametersResult:
    """Anyone on the network can set a parameter, so a `module:Class` is imported only at start."""
    for parameter in parameters:
        if parameter.name in ("remedies", "sensor_model") and ":" in str(parameter.value):
            return SetParametersResult(
                successful=False, reason=f"{parameter.name}: a class is not allowed after start."
            )
    return SetParametersResult(successful=True)
