"""Compatibility with the parameter files of nav2_amcl."""

from dataclasses import dataclass

from probloc_ros.settings.declaration import setting
from probloc_ros.settings.validation import ValidatedSettings

_ODOMETRY_HELP = "Odometry noise is estimated online."
_OUTLIER_HELP = "The outlier fraction is estimated from each scan."
_SENSOR_HELP = "One robust sensor model serves every lidar."
_PARTICLE_COUNT_HELP = "The count follows the uncertainty, from a few dozen to thousands; see `particles`."
_RECOVERY_HELP = "A scan that does not fit starts a search of the whole map."
_UPDATE_RATE_HELP = "The filter decides when to update, and every scan gives a pose."
_NON_NEGATIVE_BOUNDS = (0, 1000)
_FRACTION_BOUNDS = (0, 1)
_PARTICLE_COUNT_BOUNDS = (0, 1_000_000)


@dataclass(frozen=True)
class AmclTuning(ValidatedSettings):
    """nav2_amcl's tuning parameters, which are accepted and ignored. Each help text gives the reason."""

    alpha1: float = setting(0.2, _ODOMETRY_HELP, bounds=_NON_NEGATIVE_BOUNDS)
    alpha2: float = setting(0.2, _ODOMETRY_HELP, bounds=_NON_NEGATIVE_BOUNDS)
    alpha3: float = setting(0.2, _ODOMETRY_HELP, bounds=_NON_NEGATIVE_BOUNDS)
    alpha4: float = setting(0.2, _ODOMETRY_HELP, bounds=_NON_NEGATIVE_BOUNDS)
    alpha5: float = setting(0.2, _ODOMETRY_HELP, bounds=_NON_NEGATIVE_BOUNDS)
    do_beamskip: bool = setting(False, _OUTLIER_HELP)
    beam_skip_distance: float = setting(0.5, _OUTLIER_HELP, "m", _NON_NEGATIVE_BOUNDS)
    beam_skip_threshold: float = setting(0.3, _OUTLIER_HELP, bounds=_FRACTION_BOUNDS)
    beam_skip_error_threshold: float = setting(0.9, _OUTLIER_HELP, bounds=_FRACTION_BOUNDS)
    z_hit: float = setting(0.5, _OUTLIER_HELP, bounds=_NON_NEGATIVE_BOUNDS)
    z_rand: float = setting(0.5, _OUTLIER_HELP, bounds=_NON_NEGATIVE_BOUNDS)
    z_short: float = setting(0.05, _OUTLIER_HELP, bounds=_NON_NEGATIVE_BOUNDS)
    z_max: float = setting(0.05, _OUTLIER_HELP, bounds=_NON_NEGATIVE_BOUNDS)
    lambda_short: float = setting(0.1, _OUTLIER_HELP, "1/m", _NON_NEGATIVE_BOUNDS)
    laser_model_type: str = setting(
        "likelihood_field", _SENSOR_HELP, choices=("likelihood_field", "likelihood_field_prob", "beam")
    )
    sigma_hit: float = setting(0.2, _SENSOR_HELP, "m", _NON_NEGATIVE_BOUNDS)
    laser_likelihood_max_dist: float = setting(2.0, _SENSOR_HELP, "m", _NON_NEGATIVE_BOUNDS)
    max_beams: int = setting(60, "Beams are cheap here, and more are used; see `beams`.", bounds=(0, 100_000))
    min_particles: int = setting(500, _PARTICLE_COUNT_HELP, bounds=_PARTICLE_COUNT_BOUNDS)
    max_particles: int = setting(2000, _PARTICLE_COUNT_HELP, bounds=_PARTICLE_COUNT_BOUNDS)
    pf_err: float = setting(0.05, _PARTICLE_COUNT_HELP, bounds=_NON_NEGATIVE_BOUNDS)
    pf_z: float = setting(0.99, _PARTICLE_COUNT_HELP, bounds=_NON_NEGATIVE_BOUNDS)
    recovery_alpha_slow: float = setting(0.0, _RECOVERY_HELP, bounds=_FRACTION_BOUNDS)
    recovery_alpha_fast: float = setting(0.0, _RECOVERY_HELP, bounds=_FRACTION_BOUNDS)
    freespace_downsampling: bool = setting(False, "The search keeps a coarse map of its own.")
    update_min_d: float = setting(0.25, _UPDATE_RATE_HELP, "m", (-1, 1000))
    update_min_a: float = setting(0.2, _UPDATE_RATE_HELP, "rad", (-1, 1000))
    resample_interval: int = setting(1, "Particles are resampled when their weights call for it.", bounds=(0, 10_000))
    initial_pose_z: float = setting(0.0, "The pose is in the plane.", "m", (-1e5, 1e5), name="initial_pose.z")
    allow_parameter_qos_overrides: bool = setting(True, "The subscriptions' QoS is fixed.")


# nav2_amcl's parameters that mean the same here.
SHARED_PARAMETERS = (
    *("global_frame_id", "odom_frame_id", "base_frame_id", "scan_topic", "map_topic", "first_map_only"),
    *("robot_model_type", "laser_min_range", "laser_max_range", "tf_broadcast", "transform_tolerance"),
    *("set_initial_pose", "initial_pose.x", "initial_pose.y", "initial_pose.yaw", "always_reset_initial_pose"),
    *("initialize_at_saved_pose", "saved_pose_filepath", "save_pose_rate"),
    *("autostart_node", "bond_heartbeat_period", "random_seed", "introspection_mode"),
)

_MOTION_MODELS = {
    "nav2_amcl::DifferentialMotionModel": "differential",
    "nav2_amcl::OmniMotionModel": "omnidirectional",
}
_OFF_IF_NEGATIVE = ("laser_min_range", "laser_max_range", "save_pose_rate", "bond_heartbeat_period", "random_seed")
_UNLIMITED_RANGE_THRESHOLD = 10_000  # m


def is_cpp_motion_model(name: str, value: object) -> bool:
    """Return whether the parameter `name` has the name of a C++ motion model plugin as its `value`."""
    return name == "robot_model_type" and "::" in str(value)


def translate_value(name: str, value: object) -> object:
    """Convert `value` of the Nav2 parameter `name` to its equivalent here."""
    if isinstance(value, int | float) and name in _OFF_IF_NEGATIVE:
        return -1 if value < -1 or (name == "laser_max_range" and value > _UNLIMITED_RANGE_THRESHOLD) else value
    if not isinstance(value, str):
        return value
    if name == "robot_model_type":
        return _MOTION_MODELS.get(value, value)
    if name.endswith("_frame_id"):
        return value.removeprefix("/")
    if name.endswith("_topic"):  # Nav2's bringup fills in this placeholder; a relative name means the same.
        return value.removeprefix("/<robot_namespace>/").removeprefix("<robot_namespace>/")
    return value
