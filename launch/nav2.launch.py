"""Replaces Nav2's localization_launch.py: map_server, the localizer as `amcl`, and their lifecycle manager."""

import os

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction
from launch.conditions import IfCondition
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import LoadComposableNodes, Node
from launch_ros.descriptions import ComposableNode, ParameterFile
from nav2_common.launch import RewrittenYaml

ARGUMENTS = {
    "namespace": ("", "The robot's namespace"),
    "map": ("", "The map's YAML file; if empty, map_server's yaml_filename in params_file"),
    "params_file": ("", "Nav2's parameter file"),
    "use_sim_time": ("false", "Take the time from /clock"),
    "autostart": ("true", "Have the manager activate the nodes"),
    "use_lifecycle_manager": ("true", "false if a parent file's manager lists map_server and amcl, as Lyrical's does"),
    "use_composition": ("false", "Load map_server and the manager into a container; the localizer is always a process"),
    "container_name": ("nav2_container", "That container, which must be started elsewhere"),
    "use_respawn": ("false", "Restart map_server or the localizer if its process ends"),
    "log_level": ("info", "The nodes' log level"),
}
REMAPPINGS = [("/tf", "tf"), ("/tf_static", "tf_static")]


def generate_launch_description():
    """Return the nodes. The arguments are those of localization_launch.py, and use_lifecycle_manager."""
    declared = [
        DeclareLaunchArgument(name, default_value=value, description=text) for name, (value, text) in ARGUMENTS.items()
    ]
    return LaunchDescription([*declared, OpaqueFunction(function=_create_nodes)])


def _create_nodes(context):
    arguments = context.launch_configurations
    # Absolute, so that it is not doubled inside a bringup file that has already pushed it.
    namespace = "/" + (arguments["namespace"] or arguments.get("ros_namespace", "")).strip("/")
    shared = [*_load_parameter_files(arguments), {"use_sim_time": LaunchConfiguration("use_sim_time")}]
    map_file = [{"yaml_filename": os.path.expanduser(arguments["map"])}] if arguments["map"] else []
    managed = {"autostart": LaunchConfiguration("autostart"), "node_names": ["map_server", "amcl"]}

    def describe_node(package, name, *parameters):
        common = {"namespace": namespace, "remappings": REMAPPINGS}
        return {"package": package, "name": name, "parameters": [*shared, *parameters], **common}

    localizer = describe_node("probloc_ros", "amcl", {"autostart_node": False})
    map_server = describe_node("nav2_map_server", "map_server", *map_file)
    manager = describe_node("nav2_lifecycle_manager", "lifecycle_manager_localization", managed)

    process = {"output": "screen", "ros_arguments": ["--log-level", arguments["log_level"]]}
    respawned = {"respawn": _is_true(context, "use_respawn"), "respawn_delay": 2.0, **process}
    has_manager = _is_true(context, "use_lifecycle_manager")
    if _is_true(context, "use_composition"):
        components = [ComposableNode(plugin="nav2_map_server::MapServer", **map_server)]
        if has_manager:
            components.append(ComposableNode(plugin="nav2_lifecycle_manager::LifecycleManager", **manager))
        container = f"{namespace.rstrip('/')}/{arguments['container_name']}"
        nav2 = [LoadComposableNodes(target_container=container, composable_node_descriptions=components)]
    else:
        nav2 = [Node(executable="map_server", **map_server, **respawned)]
        if has_manager:
            nav2.append(Node(executable="lifecycle_manager", **manager, **process))
    return [Node(executable="localizer", **localizer, **respawned), *nav2]


def _load_parameter_files(arguments):
    """As in Nav2, the file is written without the namespace, and may hold substitutions."""
    if not arguments["params_file"]:
        return []
    nested = RewrittenYaml(os.path.expanduser(arguments["params_file"]), {}, root_key=arguments["namespace"])
    return [ParameterFile(nested, allow_substs=True)]


def _is_true(context, name):
    return IfCondition(LaunchConfiguration(name)).evaluate(context)
