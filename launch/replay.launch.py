"""The localizer on a recording: `ros2 launch probloc_ros replay.launch.py bag:=my_bag map:=lab.yaml`."""

import os

from launch import LaunchDescription
from launch.actions import (
    DeclareLaunchArgument,
    ExecuteProcess,
    IncludeLaunchDescription,
    OpaqueFunction,
    RegisterEventHandler,
    Shutdown,
    TimerAction,
)
from launch.conditions import IfCondition
from launch.event_handlers import OnProcessExit, OnProcessIO
from launch.launch_description_sources import PythonLaunchDescriptionSource
from launch.substitutions import LaunchConfiguration

ARGUMENTS = {
    "bag": (None, "A ROS 2 bag"),
    "rate": ("1", "Speed of playing"),
    "loop": ("false", "Play the bag again and again"),
    "rviz": ("true", "Start RViz"),
}
READY = b"The filter is ready."  # The localizer's log line. Until then it may be compiling, and would miss scans.
OUTPUTS = ("amcl_pose", "particle_cloud", "particles", "path", "hypotheses", "scan_unexplained", "points_used")
OUTPUTS += ("localized", "localization_lock", "localization_state", "relocation", "relocation_candidate")


def generate_launch_description():
    """Every argument of localize.launch.py applies too. Without `map`, the bag must hold one."""
    declared = [
        DeclareLaunchArgument(name, default_value=value, description=text) for name, (value, text) in ARGUMENTS.items()
    ]
    localize = PythonLaunchDescriptionSource(os.path.join(os.path.dirname(__file__), "localize.launch.py"))
    on_bag_time = IncludeLaunchDescription(localize, launch_arguments=[("use_sim_time", "true")])
    return LaunchDescription([*declared, OpaqueFunction(function=_play_when_ready), on_bag_time])


def _play_when_ready(context):
    player = ExecuteProcess(cmd=_build_play_command(context), name="player", output="screen")
    # DDS may take 3 s to connect the player. Its own --delay ends in a jump back, at which RViz drops the map.
    resume = ExecuteProcess(cmd=["ros2", "service", "call", "/rosbag2_player/resume", "rosbag2_interfaces/srv/Resume"])
    in_rviz = _is_true(context, "rviz")

    def start_player(event):
        return [player, TimerAction(period=4.0, actions=[resume])] if READY in event.text else None

    def handle_exit(event, context):
        """Keep RViz open after the bag has finished; shut down on any other exit."""
        expected = event.returncode == 0 and (event.action is resume or (in_rviz and event.action is player))
        return None if expected or context.is_shutdown else Shutdown(reason=f"{event.process_name} ended")

    handlers = [OnProcessIO(on_stdout=start_player, on_stderr=start_player), OnProcessExit(on_exit=handle_exit)]
    return [RegisterEventHandler(handler) for handler in handlers]


def _build_play_command(context):
    bag = os.path.expanduser(context.launch_configurations["bag"])
    if not os.path.exists(bag):
        raise FileNotFoundError(f'bag: there is no "{bag}". Check the path.')
    loop = ["--loop"] if _is_true(context, "loop") else []
    # Another localizer's recorded output is remapped under /recorded.
    options = ["--clock", "100", "--start-paused", "--disable-keyboard-controls", "--rate", LaunchConfiguration("rate")]
    return ["ros2", "bag", "play", bag, *options, *loop, "--remap", *(f"/{name}:=/recorded/{name}" for name in OUTPUTS)]


def _is_true(context, name):
    return IfCondition(LaunchConfiguration(name)).evaluate(context)
