"""Settings of the models and the filter."""

from dataclasses import dataclass

from probloc_ros.errors import InputError
from probloc_ros.settings.declaration import setting
from probloc_ros.settings.plugins import MOVE, SENSOR_MODEL
from probloc_ros.settings.validation import ValidatedSettings


@dataclass(frozen=True)
class FilterSettings(ValidatedSettings):
    """The defaults need no tuning."""

    robot_model_type: str = setting(
        "differential", "Whether the robot can move sideways.", choices=("differential", "omnidirectional")
    )
    laser_min_range: float = setting(-1.0, "Shorter readings are ignored; -1 takes the scan's limit.", "m", (-1, 1000))
    laser_max_range: float = setting(100.0, "Longer readings are ignored; -1 takes the scan's limit.", "m", (-1, 10000))
    max_position_sigma: float = setting(
        1.2,
        "The state is tracking only while the position's largest standard deviation is below this.",
        "m",
        (0.01, 100),
    )
    search_mask_file: str = setting(
        "", "A Nav2 keep-out mask (a map_server YAML file). Its occupied cells are never searched."
    )
    dock_poses: tuple[float, ...] = setting(
        (), "Where a robot without a pose most likely starts: x, y, yaw, x, y, yaw, ...", bounds=(-1e8, 1e8)
    )
    particles: int = setting(
        48, "Particles for a well-localized robot; the count grows with the uncertainty.", bounds=(1, 100_000)
    )
    beams: int = setting(180, "Maximum number of beams used from a scan.", bounds=(6, 10_000))
    independent_beams: float = setting(
        40.0,
        "Maximum effective number of independent beams in a scan; beams share the map's errors.",
        bounds=(1, 10_000),
    )
    sensor_model: str = setting(
        "field", "The particles' likelihood: field (likelihood field), ray (ray casting), or your module:Class."
    )
    ray_sigma: float = setting(0.1, "Standard deviation of a range in the ray-casting model.", "m", (0.001, 10))
    proposal: str = setting(
        "informed",
        "Whether particles are proposed from the scan and the motion, or the motion alone.",
        choices=("informed", "bootstrap"),
    )
    motion_share: float = setting(
        0.1, "Fraction of the informed proposal's particles that are drawn from the motion alone.", bounds=(0.01, 1)
    )
    resample_below: float = setting(
        0.5, "Particles are resampled when the effective sample size is below this fraction of them.", bounds=(0, 1)
    )
    remedies: tuple[str, ...] = setting(
        ("drift", "grid", "backtrack", "search"),
        "The filter's moves, in order: drift, grid, block, backtrack, or your module:Class; "
        "and last, search. Without a pose the map is always searched.",
    )
    rejuvenation: str = setting(
        "on_demand", "Whether every move runs at every keyframe, or when needed.", choices=("on_demand", "always")
    )
    drift_rule: str = setting(
        "metropolis", "The drift move's acceptance rule.", choices=("metropolis", "boltzmann", "smcp3")
    )
    backtrack_schedule: tuple[int, ...] = setting(
        (2, 4, 8), "Backtracking depths, in keyframes of 0.25 m.", bounds=(1, 32)
    )
    threads: int = setting(
        2, "Maximum threads for a search or a large particle set; results do not depend on it.", bounds=(1, 64)
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.dock_poses) % 3:
            raise InputError(f"dock_poses: {len(self.dock_poses)} numbers. Give x, y and yaw for each dock.")
        for plugin, names in (MOVE, self.remedies), (SENSOR_MODEL, (self.sensor_model,)):
            for name in names:
                if name not in plugin.builtin_names:
                    plugin.load_class(name)
