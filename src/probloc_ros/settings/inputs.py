"""Settings for the sources of scans and motion, for the node and for replay."""

from dataclasses import dataclass

from probloc_ros.settings.declaration import setting


@dataclass(frozen=True)
class InputSettings:
    """Frames and topics have nav2_amcl's names and defaults."""

    global_frame_id: str = setting("map", "The map's frame.")
    odom_frame_id: str = setting("odom", "The odometry's frame.")
    base_frame_id: str = setting("base_footprint", "The robot's frame.")
    scan_topic: str = setting("scan", "The topic of the lidar or depth camera: scans or point clouds.")
    extra_scan_topics: tuple[str, ...] = setting((), "The topics of further lidars or cameras.")
    motion_source: str = setting(
        "tf", "Where motion comes from; lidar needs no odometry.", choices=("tf", "odom", "cmd_vel", "lidar")
    )
    odom_topic: str = setting("odom", "The Odometry topic, when motion comes from it.")
    cmd_vel_topic: str = setting("cmd_vel", "The velocity command topic, when motion comes from it.")
    cmd_vel_timeout: float = setting(0.5, "How long the robot obeys a command; 0 is until the next.", "s", (0, 3600))
    imu_topic: str = setting("imu", "The Imu topic whose gyro gives the turns, or none.")
    odometry_timeout: float = setting(1.0, "How long a scan waits for odometry up to its last ray.", "s", (0, 10))
    scan_time_offset: float = setting(
        0.0, "Added to each scan's stamp, for a lidar whose clock is off.", "s", (-1e10, 1e10)
    )
    deskew: bool = setting(True, "Whether to compensate the motion during a scan that has a time_increment.")
    sweep_duration: float = setting(
        0.0, "Time from a scan's first ray to its last, negative if reversed; 0 uses time_increment.", "s", (-1, 1)
    )
    calibrate: bool = setting(True, "Whether to estimate and correct each lidar's timing, mount yaw and ranges.")
    trusted_stamps: str = setting(
        "auto",
        "Whose stamps are right if the lidar's and the odometry's disagree.",
        choices=("auto", "odometry", "scans"),
    )
