"""The user's overrides of the discovered inputs."""

from dataclasses import dataclass

from probloc_ros.geometry.pose import Pose


@dataclass(frozen=True)
class InputOverrides:
    """Each name must exist in the bag, unlike a name in the settings, which is only tried first."""

    scan_topics: tuple[str, ...] = ()
    odom_topic: str | None = None
    map_topic: str | None = None
    base_frame: str | None = None
    odom_frame: str | None = None
    mount: Pose | None = None  # the lidar's pose on the base, instead of TF's
    upside_down: bool = False
    recorded_start: bool = False  # whether to apply the bag's /initialpose messages, as the node would
