"""The localizer on a real robot: `ros2 launch probloc_ros localize.launch.py map:=lab.yaml`."""

import os

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction
from launch.conditions import IfCondition
from launch.substitutions import LaunchConfiguration, PathJoinSubstitution
from launch_ros.actions import Node
from launch_ros.descriptions import ParameterFile
from launch_ros.substitutions import FindPackageShare
from nav2_common.launch import RewrittenYaml

FILTERS = {
    "plain": {"proposal": "bootstrap", "remedies": ["search"], "resample_below": 0.0},
    "bootstrap": {"proposal": "bootstrap", "remedies": ["search"]},
    "rejuvenated": {"proposal": "bootstrap", "remedies": ["drift", "grid", "search"], "rejuvenation": "always"},
    "fitness_controlled": {"proposal": "bootstrap", "remedies": ["drift", "grid", "search"]},
    "backtracking": {"proposal": "bootstrap", "remedies": ["drift", "grid", "backtrack", "search"]},
}
ARGUMENTS = {
    "map": ("", "A map_server YAML, wall JSON, PCD or PLY file; if empty, the map comes from the topic"),
    "params_file": ("", "A parameter file, ours or Nav2's; the arguments below take priority over it"),
    "initial_pose": ("", "x,y,yaw in metres and radians; with no pose the map is searched"),
    "scan_topic": ("", "The topic of scans or point clouds, if not scan"),
    "base_frame_id": ("", "The robot's frame, if not base_footprint"),
    "motion_source": ("", "tf, odom, cmd_vel or lidar, if not tf"),
    "filter": ("", f"One of the tutorial's particle filters in place of the default: {', '.join(FILTERS)}"),
    "use_sim_time": ("false", "Take the time from /clock"),
    "rviz": ("false", "Start RViz"),
}


def generate_launch_description():
    """Return the localizer, and RViz if requested."""
    rviz = Node(
        package="rviz2",
        executable="rviz2",
        arguments=["-d", PathJoinSubstitution([FindPackageShare("probloc_ros"), "config", "probloc.rviz"])],
        parameters=[{"use_sim_time": LaunchConfiguration("use_sim_time")}],
        condition=IfCondition(LaunchConfiguration("rviz")),
    )
    map_for_rviz = OpaqueFunction(function=_create_map_server, condition=IfCondition(LaunchConfiguration("rviz")))
    declared = [
        DeclareLaunchArgument(name, default_value=value, description=text) for name, (value, text) in ARGUMENTS.items()
    ]
    return LaunchDescription([*declared, OpaqueFunction(function=_create_localizer), rviz, map_for_rviz])


def _create_localizer(context):
    arguments = context.launch_configurations
    values = {name: arguments[name] for name in ("scan_topic", "base_frame_id", "motion_source") if arguments[name]}
    values["use_sim_time"] = LaunchConfiguration("use_sim_time")
    if arguments["filter"]:
        values |= _get_filter_settings(arguments["filter"])
    if arguments["map"]:
        values["map_file"] = os.path.expanduser(arguments["map"])
    if arguments["initial_pose"]:
        values |= {"set_initial_pose": True, "initial_pose": _parse_pose(arguments["initial_pose"])}
    files = [_rename_amcl_section(arguments["params_file"])] if arguments["params_file"] else []
    # Only under the node's full name do `values` take priority over a file.
    name = {"name": "localizer", "namespace": arguments.get("ros_namespace", "/")}
    return [Node(package="probloc_ros", executable="localizer", **name, parameters=[*files, values], output="screen")]


def _create_map_server(context):
    """Only so that RViz has a map to draw: the localizer reads the file itself."""
    path = os.path.expanduser(context.launch_configurations["map"])
    if not path.lower().endswith((".yaml", ".yml")):
        return []
    name = "rviz_map_server"
    manager = {"package": "nav2_lifecycle_manager", "executable": "lifecycle_manager"}
    return [
        Node(package="nav2_map_server", executable="map_server", name=name, parameters=[{"yaml_filename": path}]),
        Node(**manager, parameters=[{"autostart": True, "node_names": [name], "bond_timeout": 0.0}]),
    ]


def _rename_amcl_section(path):
    """Return the file with its `amcl` section renamed for the localizer; ROS would silently ignore it."""
    keys = {"amcl": "localizer", "/amcl": "localizer", "/**/amcl": "/**/localizer"}
    return ParameterFile(RewrittenYaml(os.path.expanduser(path), {}, key_rewrites=keys), allow_substs=True)


def _get_filter_settings(name):
    if name not in FILTERS:
        raise ValueError(f'filter: "{name}" is not one of {", ".join(FILTERS)}.')
    return FILTERS[name]


def _parse_pose(text):
    try:
        x, y, yaw = map(float, text.replace(",", " ").split())
    except ValueError:
        raise ValueError(f'initial_pose: "{text}" is not three numbers. Write initial_pose:=1.5,-2,0') from None
    return {"x": x, "y": y, "yaw": yaw}
