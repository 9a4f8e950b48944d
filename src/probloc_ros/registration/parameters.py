"""Parameters of the registration stage."""

from typing import NamedTuple


class FitParameters(NamedTuple):
    """How the multiple-model update compares local optima of one scan. Its kernel receives them at run time."""

    convergence_radius: float = 0.25  # m within which Gauss-Newton reaches an optimum
    distant_optimum_weight: float = 0.3  # of the log likelihood gained in another basin; clutter has optima too
    unmapped_weight: float = 0.7  # of the log likelihood, for the hypothesis that nothing in view is mapped
    tangential_tolerance: float = 6.0  # log likelihood that a slide along featureless walls gains by chance
    min_penetration_ratio: float = 0.05  # fraction of beams that seem to pass through the walls of a correct map
    back_face_threshold: float = 2.0  # log likelihood on the far faces of walls from which the near faces are tried
    spurious_feature_count: float = 0.0  # beams that may seem to constrain a degenerate direction by chance
    max_start_count: float = 62.0


class TrackerParameters(NamedTuple):
    """When the tracker tries more modes, more starting points and the submap, and how it weights the map."""

    innovation_gate: float = 12.0  # normalized innovation squared from which more modes are tried
    max_inlier_loss: tuple[float, float] = (0.05, 0.12)  # fraction lost with the nominal mode, and with all modes
    max_wall_ratio_drop: float = 0.1  # from one scan to the next; a larger drop is checked against the submap
    max_range_change: float = 0.2  # fraction of changed ranges from which a large displacement is tried
    large_displacement_sigmas: tuple[float, float, float] = (0.15, 0.15, 0.7)  # m, m and rad
    good_wall_ratio: float = 0.8  # below this fraction of beams on walls, the submap is used at every scan
    low_wall_ratio: float = 0.5  # below this fraction, the map's weight falls quadratically
    min_wall_ratio: float = 0.1  # below this fraction, it falls no further
    wall_ratio_rate: float = 0.02  # per scan, of the moving average; a misplaced part of a map can fit for a while
    max_inlier_width: float = 0.09  # m; with wider inliers the map is rough, and clutter fits any pose
    min_progress: float = 0.3  # on a rough map a scan counts as at least this fraction of a keyframe
    max_step_reference_sigma: float = 0.03  # m; the map measures the odometry's step only from so precise a pose,
    step_reference_ratio: float = 2.0  # or from one whose standard deviation is at most this multiple of the step's
    # The submap's inlier ratio to correct the wheels, to overrule them off the map, and to overrule them on it.
    min_submap_inlier_ratios: tuple[float, float, float] = (0.25, 0.5, 0.7)
    submap_surface_range: tuple[float, float] = (1.5, 3.5)  # m in view over which the submap's weight rises to 1
    min_submap_beam_count: int = 48
    submap_weight: float = 2.0  # of a beam on the submap, relative to one on the map, whose errors persist
    submap_sigma: float = 0.02  # m
    submap_outlier_ratio: float = 0.2
    submap_heading_sigma: float = 0.008  # rad, of the lidar odometry relative to the submap
    submap_fit: FitParameters = FitParameters(distant_optimum_weight=1.0, spurious_feature_count=2.5)
    map_fit: FitParameters = FitParameters()
    # Without wheels, one chance match along a corridor sets the velocity, which then predicts further such matches.
    lidar_only_submap_fit: FitParameters = submap_fit._replace(spurious_feature_count=5.0)
    lidar_only_map_fit: FitParameters = map_fit._replace(spurious_feature_count=2.5)
