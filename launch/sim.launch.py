"""The simulator and the localizer, in RViz: `ros2 launch probloc_ros sim.launch.py scenario:=kidnap`."""

import os

from launch import LaunchDescription
from launch.actions import (
    DeclareLaunchArgument,
    IncludeLaunchDescription,
    OpaqueFunction,
    RegisterEventHandler,
    SetLaunchConfiguration,
    Shutdown,
)
from launch.event_handlers import OnProcessExit
from launch.launch_description_sources import PythonLaunchDescriptionSource
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node

ARGUMENTS = {
    "scenario": ("low_noise", "What goes wrong: high_noise, askew, kidnap, clutter and more in docs/simulator.md"),
    "seed": ("0", "The same seed gives the same run"),
    "world": ("", "A shipped world, random, or a map file; if empty, the scenario's"),
    "sensor": ("lidar", "lidar (2D), rings (a 3D lidar) or depth (a depth camera)"),
    "driver": ("", "cmd_vel to drive the robot yourself"),
    "goal": ("", "A goal for the robot to pursue, or random"),
    "rviz": ("true", "Start RViz"),
}


def generate_launch_description():
    """Every argument of localize.launch.py applies too. When one process ends, all do."""
    declared = [
        DeclareLaunchArgument(name, default_value=value, description=text) for name, (value, text) in ARGUMENTS.items()
    ]
    localize = PythonLaunchDescriptionSource(os.path.join(os.path.dirname(__file__), "localize.launch.py"))
    shut_down_on_exit = RegisterEventHandler(OnProcessExit(on_exit=_shut_down))
    localizer = [OpaqueFunction(function=_select_scan_topic), IncludeLaunchDescription(localize)]
    return LaunchDescription([*declared, shut_down_on_exit, *localizer, OpaqueFunction(function=_create_simulator)])


def _select_scan_topic(context):
    is_planar = context.launch_configurations["sensor"] == "lidar"
    return None if is_planar else [SetLaunchConfiguration("scan_topic", "points")]


def _create_simulator(context):
    arguments = context.launch_configurations
    values = {name: arguments[name] for name in ("scenario", "world", "sensor", "driver", "goal") if arguments[name]}
    values |= {"seed": LaunchConfiguration("seed"), "publish_clock": LaunchConfiguration("use_sim_time")}
    values["localizer_wait"] = 60.0  # s. This launch always starts one, however slowly.
    return [Node(package="probloc_ros", executable="simulator", parameters=[values], output="screen")]


def _shut_down(event, context):
    return None if context.is_shutdown else Shutdown(reason=f"{event.process_name} ended")
