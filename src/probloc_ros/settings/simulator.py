"""Simulator settings. A scenario is a named preset of them."""

from dataclasses import dataclass, replace
from math import pi, tau
from typing import Any

from probloc_ros.errors import InputError
from probloc_ros.settings.declaration import get_declarations, setting
from probloc_ros.settings.validation import ValidatedSettings

SCENARIOS: dict[str, dict[str, Any]] = {
    "low_noise": {},
    "high_noise": {
        "range_noise": 0.05,
        "dropouts": 0.05,
        "distance_scale": 0.95,
        "turn_scale": 1.08,
        "drift": 0.02,
        "distance_noise": 0.05,
        "turn_noise": 0.05,
    },
    "askew": {"start_turn_error": pi / 5},
    "kidnap": {"kidnap_period": 20.0},
    "clutter": {"clutter": True},
    "crowd": {"people": 25},
    "changed": {"map_fault": "furniture", "clutter": True},
    "glass": {"glass": 0.25},
    "slip": {"slip_period": 15.0},
    "corridor": {
        "world": "corridor",
        "start": (2.5, 3.0, 0.0),
        "stops": (58.0, 3.0),
        "range_max": 8.0,
        "distance_scale": 0.97,
    },
    "twin_rooms": {
        "world": "twin_rooms",
        "start": (4.5, 5.5, 2.0, 12.5, 5.5, 2.0),
        "stops": (19.0, -1.0),
        "start_known": False,
        "wait": 3.0,
    },
    "blocked": {"cover_period": 15.0},
    "wrong_map": {"map_fault": "rebuilt"},
    "off_map": {"map_fault": "cropped"},
    "stale_map": {"map_fault": "stale", "clutter": True},
    "gaps": {"map_fault": "gaps"},
    "plan": {"map_fault": "plan", "map_scale": 1.01, "clutter": True},
    "restocked": {"world": "racks", "map_fault": "restocked", "speed": 1.0},
    "moved_racks": {"world": "racks", "map_fault": "moved_rows", "speed": 1.0},
    "trailer": {
        "world": "dock",
        "start": (19.0, 3.0, 0.0),
        "stops": (35.0, 3.0),
        "trailer": (19.0, 0.95, 0.0),
        "wait": 25.0,
    },
    "see_through": {"world": "flat", "map_kind": "surveyed", "furniture_on_legs": True},
    "hall": {"world": "hall", "start": (3.0, 16.0, 0.0), "stops": (47.0, 16.0), "speed": 1.0},
    "ring": {"world": "ring", "start": (14.5, 0.0, 2.0), "stops": (-6.0, 10.4, -6.0, -10.4, 14.5, 0.0), "speed": 1.0},
    "round_room": {"world": "round_room"},
    "frozen_odometry": {"world": "hotel", "start": (1.0, 1.0, 0.0), "stops": (49.0, 1.0), "freeze_period": 25.0},
    "dead_odometry": {"dead_odometry": True},
    "clockwise": {"sweep": 1.0, "reversed_rays": True, "turn_rate": 1.9},
    "stamped_at_end": {"sweep": 1.0, "reversed_rays": True, "stamp_at_end": True, "turn_rate": 1.9},
    "uncalibrated": {"stamp_delay": 0.12, "mount_error": (0.0, 0.0, 0.035), "speed": 1.0},
    "crop_rows": {"world": "crop_rows", "obstacle_growth": 0.18},
    "car_park": {"world": "car_park", "obstacle_shift": 0.2, "range_max": 25.0, "speed": 1.5},
    "racing": {
        "world": "track",
        "start": (10.0, 2.5, 0.0),
        "stops": (22.0, 15.5, 8.0, 2.5) * 3,
        "speed": 5.0,
        "turn_rate": 2.5,
        "scan_rate": 40.0,
        "sideslip": 0.04,
    },
    "truncated_yaw": {"turn_rate_deadband": 1.0},
    "noisy_range_limit": {"range_max": 3.5, "noisy_range_limit": True},
    "ramp": {
        "world": "dock",
        "start": (3.0, 5.0, 0.0),
        "stops": (30.0, 5.0, 3.0, 5.0),
        "ramp": (12.0, 22.0, 1 / 12),
        "mount_z": 0.2,
        "speed": 1.0,
    },
    "covered": {"cover_period": 20.0, "cover_duration": 10.0, "cover_opening": 0.0},
}
_MAP_FAULTS = ("none", "furniture", "rebuilt", "cropped", "stale", "gaps", "plan", "restocked", "moved_rows")
_BAG_SETTINGS = "sectors", "odometry_delay", "odometry_burst_period", "gyro"
_COORDINATE_BOUNDS = (-1e7, 1e7)


@dataclass(frozen=True)
class SimulatorSettings(ValidatedSettings):
    """Settings of the simulated world, robot, sensors and faults."""

    scenario: str = setting("low_noise", "Preset for the settings left at their defaults.", choices=tuple(SCENARIOS))
    seed: int = setting(0, "Random seed.", bounds=(0, 2**63 - 1))
    duration: float = setting(
        0.0, "0 runs the whole route, or 60 s without one; the node runs indefinitely.", "s", (0, 1e7)
    )
    world: str = setting("office", "A built-in world, or the path of a wall JSON or map_server YAML file.")
    map_kind: str = setting(
        "exact", "Rasterized from the walls, or built from noisy scans.", choices=("exact", "surveyed")
    )
    resolution: float = setting(0.05, "Cell size of the map.", "m", (0.01, 0.5))

    driver: str = setting("auto", "auto follows the program, goal or stops, or wanders.", choices=("auto", "cmd_vel"))
    program: str = setting("", "A JSON file with a start pose and controls.")
    stops: tuple[float, ...] = setting((), "Waypoints: x, y, x, y, ...", "m", _COORDINATE_BOUNDS)
    goal: str = setting("", "A goal to pursue, or random.")
    rooms_file: str = setting("", "Rooms and doorways for the goal; by default WORLD_rooms.json.")
    goals_file: str = setting("", "Tasks and goals; by default WORLD_goals.json.")
    start: tuple[float, ...] = setting(
        (), "x, y, yaw; of several, one is sampled. Random if empty.", "", _COORDINATE_BOUNDS
    )
    wait: float = setting(0.5, "Time at rest before driving.", "s", (0, 1e7))
    speed: float = setting(0.6, "Maximum speed of the auto driver.", "m/s", (0.01, 5))
    turn_rate: float = setting(1.2, "Maximum turn rate of the auto driver.", "rad/s", (0.01, 10))
    omnidirectional: bool = setting(False, "Whether the robot also moves sideways.")

    sensor: str = setting("lidar", "A 2D lidar, a ring lidar or a depth camera.", choices=("lidar", "rings", "depth"))
    rings: int = setting(16, "Rings of a ring lidar, spanning -15 to 15 degrees.", bounds=(2, 128))
    scan_rate: float = setting(10.0, "Scans per second.", "Hz", (1, 100))
    rays: int = setting(360, "Rays per scan, or per ring.", bounds=(2, 100_000))
    field_of_view: float = setting(tau, "Horizontal field of view.", "rad", (0.01, 6.2832))
    range_max: float = setting(12.0, "Maximum range.", "m", (0.5, 1000))
    range_noise: float = setting(0.01, "Standard deviation of a range.", "m", (0, 1))
    dropouts: float = setting(0.005, "Fraction of rays that return NaN.", bounds=(0, 1))
    sweep: float = setting(0.0, "Sweep duration as a fraction of the scan period.", bounds=(0, 1))
    mount_x: float = setting(0.1, "Sensor x in the base frame.", "m", (-2, 2))
    mount_y: float = setting(0.0, "Sensor y in the base frame.", "m", (-2, 2))
    mount_yaw: float = setting(0.0, "Sensor yaw in the base frame.", "rad", (-7, 7))
    mount_z: float = setting(0.6, "Height of the sensor above the floor.", "m", (0.05, 2.5))
    mount_pitch: float = setting(0.0, "Downward pitch of a 3D sensor.", "rad", (-1.5, 1.5))
    upside_down: bool = setting(False, "Mount the sensor upside down.")
    reversed_rays: bool = setting(False, "Measure the rays in the reverse of the reported order.")
    stamp_at_end: bool = setting(False, "Stamp scans at the end of the sweep.")
    stamp_delay: float = setting(0.0, "Delay of the scan stamps.", "s", (0, 1))
    sweep_reported: bool = setting(True, "Whether time_increment is filled in.")
    mount_error: tuple[float, ...] = setting((), "x, y, yaw: the true mount minus the one in TF.", "", (-1, 1))
    noisy_range_limit: bool = setting(False, "A 2D lidar reports no return as range_max plus noise.")
    sectors: int = setting(1, "Messages per revolution; only in a bag.", bounds=(1, 100))

    distance_scale: float = setting(0.99, "True distance per reported distance.", bounds=(0.5, 2))
    turn_scale: float = setting(1.02, "True rotation per reported rotation.", bounds=(0.5, 2))
    drift: float = setting(0.004, "Yaw drift of the odometry.", "rad/m", (-1, 1))
    distance_noise: float = setting(0.01, "Odometry position sigma after 1 m.", "m", (0, 1))
    turn_noise: float = setting(0.01, "Odometry yaw sigma after 1 rad or 1 m.", "rad", (0, 1))
    sideslip: float = setting(0.0, "Slip angle per lateral acceleration.", "rad s^2/m", (0, 0.1))
    turn_rate_deadband: float = setting(0.0, "The odometry omits slower rotation.", "rad/s", (0, 10))
    odometry_delay: float = setting(0.0, "Delay of the odometry and its stamps; only in a bag.", "s", (0, 10))
    odometry_burst_period: float = setting(0.0, "Odometry is stamped in bursts; only in a bag.", "s", (0, 1))
    gyro: bool = setting(False, "Record a gyro on /imu; only in a bag.")

    tags: tuple[float, ...] = setting((), "Tags that measure the pose: x, y, x, y, ...", "m", _COORDINATE_BOUNDS)
    tag_range: float = setting(3.0, "Distance within which a tag is detected.", "m", (0, 1000))
    radio_sigma: float = setting(0.0, "Noise of a radio position measurement; 0 for none.", "m", (0, 100))
    measurement_outliers: float = setting(0.05, "Fraction of tag and radio measurements that are false.", bounds=(0, 1))
    measurement_delay: float = setting(0.2, "Time from such a measurement's stamp to its arrival.", "s", (0, 100))

    start_known: bool = setting(True, "Give the localizer an initial pose.")
    start_error: float = setting(0.1, "Position error of the initial pose.", "m", (0, 1000))
    start_turn_error: float = setting(0.03, "Yaw error of the initial pose.", "rad", (0, 7))
    clutter: bool = setting(False, "Add the world's clutter, or random boxes if it has none.")
    people: int = setting(0, "Number of pedestrians around the robot.", bounds=(0, 1000))
    glass: float = setting(0.0, "Fraction of the walls that are glass.", bounds=(0, 1))
    kidnap_period: float = setting(0.0, "Time between kidnaps; 0 for none.", "s", (0, 1e7))
    slip_period: float = setting(0.0, "Period of 2 s wheel slips; 0 for none.", "s", (0, 1e7))
    cover_period: float = setting(0.0, "Period of lidar occlusions; 0 for none.", "s", (0, 1e7))
    cover_duration: float = setting(5.0, "Duration of each occlusion.", "s", (0, 1e7))
    cover_opening: float = setting(0.1, "Fraction of a full turn that an occlusion leaves open.", bounds=(0, 1))
    freeze_period: float = setting(0.0, "Period of 8 s odometry freezes; 0 for none.", "s", (0, 1e7))
    dead_odometry: bool = setting(False, "The odometry is constant.")
    furniture_on_legs: bool = setting(False, "The lidar sees only the legs of free-standing furniture.")
    trailer: tuple[float, ...] = setting(
        (), "x, y, yaw at which a 13 m trailer parks after 14 s.", "", _COORDINATE_BOUNDS
    )
    ramp: tuple[float, ...] = setting(
        (), "Start x, end x and gradient of a ramp, for a 2D lidar.", "", _COORDINATE_BOUNDS
    )
    obstacle_growth: float = setting(0.0, "Growth of free-standing obstacles since mapping.", "m", (0, 1))
    obstacle_shift: float = setting(0.0, "Sigma of their displacement since mapping.", "m", (0, 1))
    map_fault: str = setting("none", "Fault injected into the map.", choices=_MAP_FAULTS)
    map_scale: float = setting(1.0, "Length on the map per true length.", bounds=(0.8, 1.25))

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.start) % 3:
            raise InputError(f"start: {len(self.start)} numbers. Give x, y and yaw.")
        for name in ("mount_error", "trailer"):
            if (count := len(getattr(self, name))) not in (0, 3):
                raise InputError(f"{name}: {count} numbers. Give x, y and yaw.")
        if self.ramp and (len(self.ramp) != 3 or self.ramp[0] >= self.ramp[1] or self.sensor != "lidar"):
            raise InputError(f"ramp: {self.ramp}. Give start x, a larger end x and gradient, with sensor lidar.")
        if len(self.tags) % 2:
            raise InputError(f"tags: {len(self.tags)} numbers. Give x and y for each tag.")
        if len(self.stops) % 2:
            raise InputError(f"stops: {len(self.stops)} numbers. Give x and y for each stop.")
        if sum(map(bool, (self.program, self.goal, self.stops, self.driver == "cmd_vel"))) > 1:
            raise InputError("program, goal, stops and driver cmd_vel are mutually exclusive. Give only one.")

    def with_scenario(self) -> "SimulatorSettings":
        """Return a copy in which the scenario's values replace those that are at their defaults."""
        declarations = get_declarations(SimulatorSettings)
        values = {
            name: value
            for name, value in SCENARIOS[self.scenario].items()
            if getattr(self, name) == declarations[name].default
        }
        is_scenario_world = values.get("world", self.world) == SCENARIOS[self.scenario].get("world")
        if not is_scenario_world:
            values.pop("start", None)
            values.pop("trailer", None)
            values.pop("ramp", None)
        if not is_scenario_world or self.program or self.goal or self.driver == "cmd_vel":
            values.pop("stops", None)
        return replace(self, **values)


@dataclass(frozen=True)
class SimulatorNodeSettings(SimulatorSettings):
    """The parameters of the simulator node."""

    localizer_wait: float = setting(3.0, "How long the node waits for a localizer to appear.", "s", (0, 1e7))
    publish_clock: bool = setting(False, "Publish /clock, for nodes with use_sim_time.")
    time_scale: float = setting(1.0, "Simulated seconds per real second; needs publish_clock.", bounds=(0.01, 100))
    publish_cmd_vel: bool = setting(False, "Publish the odometry velocity as cmd_vel (auto driver).")
    enable_stamped_cmd_vel: bool = setting(False, "Subscribe to TwistStamped instead of Twist.")

    def __post_init__(self) -> None:
        super().__post_init__()
        declarations = get_declarations(SimulatorSettings)
        for name in _BAG_SETTINGS:
            if getattr(self, name) != declarations[name].default:
                raise InputError(f"{name}: only a recording has this. Use probloc simulate, and play its bag.")
        if self.time_scale != 1 and not self.publish_clock:
            raise InputError(f"time_scale: {self.time_scale:g} needs simulated time. Set publish_clock as well.")
        if self.publish_cmd_vel and self.driver == "cmd_vel":
            raise InputError(
                "publish_cmd_vel: with driver cmd_vel the robot would receive its own commands. Set only one."
            )
