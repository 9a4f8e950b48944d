"""Parameters of the belief and of global localization."""

from typing import NamedTuple

# A map-quality class: the fraction of surfaces that the map has right; the fraction of the other beams that pass
# through a wall; and the class's frequency at the true pose and at a wrong peak of a search. The frequencies are
# rounded from expectation-maximization on real and simulated recordings.
MAP_QUALITY_CLASSES = (
    (0.97, 0.20, 0.448, 1.0e-6),  # good
    (0.88, 0.20, 0.092, 3.0e-4),  # nearly good
    (0.70, 0.50, 0.073, 1.5e-3),  # partly outdated
    (0.45, 0.40, 0.066, 2.0e-2),  # outdated
    (0.45, 0.90, 0.066, 2.0e-2),  # transparent or overhanging obstacles
    (0.22, 0.45, 0.033, 3.0e-1),  # mostly outdated
    (0.70, 0.04, 0.104, 2.0e-4),  # cluttered
    (0.45, 0.04, 0.081, 1.5e-2),  # crowded
    (0.05, 0.04, 0.030, 2.0e-2),  # blocked
    (0.02, 0.70, 0.020, 6.0e-1),  # unrelated to the map
)


class EvidenceParameters(NamedTuple):
    """How a keyframe is scored from a pose hypothesis. Its kernel receives them at run time."""

    patch_length: float = 0.2  # m of surface that are right or wrong together
    max_patch_count: float = 60.0  # per keyframe
    chance_weight: float = 0.8  # fraction of the inliers that survive a shift along the walls, which count as chance
    min_mapped_ratio: float = 0.8  # with fewer endpoints in mapped space, positive evidence shrinks in proportion
    endpoint_sigma: float = 0.12  # m, of the endpoint likelihood; at least 1.2 map cells
    particle_sigma_factor: float = 3.0  # the particles' sigma is at most this many times the inliers'
    endpoint_peak: float = 3.0  # an exact hit is 1 + this many times as likely as a miss
    weight_per_meter: float = 0.8  # exponent of the endpoint likelihood, per m of new surface
    # As between modes, a lead between the basins of one mode is partly map error, so misfits lower that exponent.
    misfit_tempering: float = 10.0  # per unit of the fraction of beams that are on no wall
    min_tempering: float = 0.4
    penetration_penalty: float = 0.3  # subtracted for a beam that passes through a wall
    wall_depth: float = 2.0  # map cells; a blurred wall's true surface may lie this deep inside it
    site_rate: float = 0.3  # per fully novel keyframe, at which the site's class frequencies are estimated
    site_weight: float = 0.9  # of those frequencies, against the defaults


class WeightParameters(NamedTuple):
    """The priors of the hypotheses and of the null hypothesis, and the comparison between hypotheses."""

    wrong_start_prior: float = 2e-3  # an operator's pose is wrong
    off_map_prior: float = 0.015  # a robot without a pose is not on the map
    kidnap_off_map_prior: float = 0.01
    map_reentry_rate: float = 0.01  # per fully novel keyframe, at which off-map weight becomes searchable
    undetected_kidnap_prior: float = 1e-6  # per keyframe
    search_miss_probability: tuple[float, float] = (0.01, 0.2)  # on a good map and on a poor one
    decisive_log_ratio: float = 8.0  # no keyframe on a poor map reaches it
    nearby_prior: float = 0.01  # the particles have missed the true pose, and it is within twice their spread
    # The endpoint score's weight beside the class ratio, and its largest gain over the best per fully novel keyframe.
    endpoint_gain: tuple[float, float] = (2.0, 3.0)
    min_score_sigma: float = 0.3  # floor of the noise of a difference between two hypotheses' scores
    misfit_variance: float = 1.2  # added to that noise per m^0.75 of new surface that the better one does not explain
    min_lead: float = 1.0  # log odds by which a hypothesis must exceed the best one to replace it
    unsupported_lead: float = 9.0  # added if the scan hardly supports it, as in empty space where the map is wrong
    min_probability: float = 1e-5  # relative to the best; a less probable hypothesis is removed
    max_hypothesis_count: int = 60


class ParticleParameters(NamedTuple):
    """The particles' motion from one keyframe to the next."""

    # Parts of a map are displaced against each other in proportion to its roughness, the inliers' sigma.
    position_noise: float = 0.6  # m per sqrt(m), per m of sigma; added to the lidar odometry's own noise
    heading_noise: float = 0.4  # rad per sqrt(rad), per m of sigma, with 0.5 rad per m
    jump_sigmas: tuple[float, float] = (0.3, 0.6)  # m and rad, of a jump to a nearby pose
    informed_proposal_sigma: float = 0.1  # m of motion noise from which the proposal is fitted to the scan


class BeliefParameters(NamedTuple):
    """The relation between the particles and the tracker, and the search."""

    confirmation_probability: float = 0.98
    settled_probability: float = 0.9999  # with this, and the following evidence, keyframes are farther apart
    settled_log_ratio: float = 3.0
    window_length: int = 16  # keyframes over which a new hypothesis is weighted
    nearby_jump_fraction: float = 0.6  # of the discontinuities after a step of 1 m, the robot is still nearby
    restart_lead: float = 2.3  # log odds of the particles' peak against the tracker's pose at which it restarts
    max_particle_lead: float = 3.5  # of those log odds, from the particles' density
    wall_ratio_weight: float = 11.5  # the same, per unit of the fraction of beams on walls
    max_restart_deviations: float = 3.5  # particles that are farther from the tracker follow objects that were moved
    diffusion_sigma: float = 0.2  # m; particles with a larger spread than this span several basins
    map_displacement: tuple[float, float] = (2.7, 1.0)  # m and rad between parts of a map, per m of the inliers' sigma
    max_wall_ratio_drop: float = 0.2  # between keyframes; a larger drop triggers the recovery moves
    duplicate_distance: tuple[float, float] = (0.4, 0.12)  # m and rad within which two hypotheses are one
    max_prior_volume: float = 100.0  # in particle bandwidths, of which RViz's pose has 64; a wider one guides a search
    search_probability: float = 4e-3  # of the poses without particles, from which the map is searched
    search_backoff: tuple[float, float] = (0.15, 2.0)  # minimum and maximum fully novel keyframes between searches
    search_work_per_scan: int = 3_000_000  # nominal ns
    search_work_per_second: int = 12_000_000  # if that is more, so that a slow lidar does not delay the search
    cold_search_work_per_scan: int = 40_000_000  # while there is no pose to delay
    min_search_surface: float = 1.0  # m; a scan that covers less fits anywhere. A depth camera may see only 1.7
    peak_count: int = 400  # search peaks that are registered
    candidate_counts: tuple[int, int] = (30, 100)  # of those, the best fits, which are weighted over the window
    min_candidate_fit: float = 0.6  # of the best one's log likelihood, for more than the smaller count
    poses_per_area: float = 0.25  # distinguishable pose hypotheses per m^2 of free space, up to `peak_count`
    noise_log_ratio: float = 2.0  # from this evidence on, an unconfirmed pose updates the sensor's noise
    refinement_sigmas: tuple[float, float] = (0.02, 0.02)  # m and rad by which a mode's peak is refined
    measurement_outlier_prior: float = 0.1
