"""A simulated robot pursues a goal, and the goals node infers which: `ros2 launch probloc_ros goals.launch.py`."""

import os

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, IncludeLaunchDescription
from launch.launch_description_sources import PythonLaunchDescriptionSource
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node


def generate_launch_description():
    """Every argument of sim.launch.py applies too."""
    sim = PythonLaunchDescriptionSource(os.path.join(os.path.dirname(__file__), "sim.launch.py"))
    clock = {"use_sim_time": LaunchConfiguration("use_sim_time")}
    return LaunchDescription(
        [
            DeclareLaunchArgument("goal", default_value="random", description="A goal in maps/office_goals.json"),
            IncludeLaunchDescription(sim),
            Node(package="probloc_ros", executable="goals", parameters=[clock], output="screen"),
        ]
    )
