"""Settings of the localizer node alone."""

from dataclasses import dataclass

from probloc_ros.settings import Settings
from probloc_ros.settings.amcl import AmclTuning
from probloc_ros.settings.declaration import setting
from probloc_ros.settings.validation import ValidatedSettings

_POSITION_BOUNDS = (-1e8, 1e8)  # Wide enough for UTM coordinates.


@dataclass(frozen=True)
class NodeSettings(ValidatedSettings):
    """Where the map and the first pose come from, and how the node behaves."""

    map_topic: str = setting("map", "The OccupancyGrid topic.")
    map_file: str = setting(
        "", "A map_server YAML, wall-segment JSON, PCD or PLY file, used in place of the map topic."
    )
    first_map_only: bool = setting(False, "Ignore every map on the topic after the first.")
    tf_broadcast: bool = setting(True, "Publish the transform from the map's frame to the odometry's.")
    transform_tolerance: float = setting(1.0, "How far the transform from map to odom is post-dated.", "s", (0, 3600))
    publish_odom_tf: bool = setting(False, "Also publish the odometry as a transform, if nothing else does.")
    enable_stamped_cmd_vel: bool = setting(False, "Velocity commands are TwistStamped, not Twist.")
    input_timeout: float = setting(
        0.7,
        "`localized` goes false when the newest usable scan is this old; a lidar under 5 Hz gets longer.",
        "s",
        (0.05, 3600),
    )
    confirm_relocations: bool = setting(False, "A relocation waits for the service `accept_relocation`.")
    set_initial_pose: bool = setting(False, "Start at `initial_pose`. With no pose the whole map is searched.")
    initial_pose_x: float = setting(0.0, "Where the robot starts.", "m", _POSITION_BOUNDS, name="initial_pose.x")
    initial_pose_y: float = setting(0.0, "Where the robot starts.", "m", _POSITION_BOUNDS, name="initial_pose.y")
    initial_pose_yaw: float = setting(
        0.0, "The robot's initial heading.", "rad", (-1000, 1000), name="initial_pose.yaw"
    )
    always_reset_initial_pose: bool = setting(False, "Forget the pose at the lifecycle's cleanup.")
    initialize_at_saved_pose: bool = setting(
        False, "Save the pose, and start from it after a restart. `set_initial_pose` comes first."
    )
    saved_pose_filepath: str = setting("", "Where the pose is saved. If empty, it goes under `$ROS_HOME/probloc_ros`.")
    save_pose_rate: float = setting(0.5, "How often the pose is saved; never, if not positive.", "Hz", (-1, 1000))
    recording_duration: float = setting(
        60.0, "How much recent input the flight recorder keeps; 0 turns it off.", "s", (0, 3600)
    )
    recording_directory: str = setting(
        "", "Where recordings are saved. If empty, they go under `$ROS_HOME/probloc_ros`."
    )
    recording_memory_limit: float = setting(50.0, "The most input that the flight recorder keeps.", "MB", (1, 100_000))
    recording_disk_limit: float = setting(500.0, "The oldest recordings are deleted beyond this total.", "MB", (0, 1e7))
    introspection_mode: str = setting(
        "disabled",
        "What the services publish about their calls.",
        choices=("disabled", "metadata", "contents"),
        live=False,
    )
    autostart_node: bool = setting(True, "Configure and activate without a lifecycle manager.", live=False)
    bond_heartbeat_period: float = setting(
        0.25, "Time between heartbeats for Nav2's lifecycle manager; none, if not positive.", "s", (-1, 60)
    )
    random_seed: int = setting(
        0, "The seed for the next filter that is created; -1 is a random one.", bounds=(-1, 2**32)
    )


@dataclass(frozen=True)
class Parameters(AmclTuning, NodeSettings, Settings):
    """Everything that the localizer's parameter file may hold."""

    @property
    def publishes_odometry(self) -> bool:
        """Whether the node publishes the transform from the odometry frame to the base."""
        return self.publish_odom_tf and self.motion_source != "tf"

    @property
    def initial_pose(self) -> tuple[float, float, float] | None:
        """The x, y and yaw to start from, if the parameters give them."""
        return (self.initial_pose_x, self.initial_pose_y, self.initial_pose_yaw) if self.set_initial_pose else None
