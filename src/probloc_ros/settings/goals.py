"""Settings of goal inference."""

from dataclasses import dataclass

from probloc_ros.settings.declaration import setting
from probloc_ros.settings.validation import ValidatedSettings


@dataclass(frozen=True)
class GoalSettings(ValidatedSettings):
    """Parameters of the robot behaviour model."""

    efficiency: float = setting(1.0, "Log likelihood of a task per metre of progress towards it.", "1/m", (0.01, 10))
    persistence: float = setting(500.0, "Mean distance driven between goal changes.", "m", (1, 1e9))
    max_speed: float = setting(
        2.0, "Without odometry, a faster change of pose is a relocalization.", "m/s", (0.01, 100)
    )
    max_spread: float = setting(1.0, "Updates with a larger position standard deviation are skipped.", "m", (0.01, 100))


@dataclass(frozen=True)
class GoalNodeSettings(GoalSettings):
    """The parameters of the goals node."""

    rooms_file: str = setting("", "The rooms and doorways; by default those of the built-in office.")
    goals_file: str = setting("", "The tasks and goals; by default those of the built-in office.")
    global_frame_id: str = setting("map", "The frame of those files, and of the poses.")
    odom_topic: str = setting("odom", "Odometry, to distinguish travel from relocalization.")
