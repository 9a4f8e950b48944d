"""The particle filter's step at a keyframe: its motion model, likelihood, proposal and moves."""

from collections.abc import Callable
from math import hypot, sqrt
from typing import NamedTuple

import numpy as np

from probloc_ros.arrays import Floats
from probloc_ros.geometry.segments import Segments
from probloc_ros.geometry.symmetric import Symmetric, Vector, rotate_matrix
from probloc_ros.inference.mixture import MixtureFilter
from probloc_ros.inference.moves.move import Move
from probloc_ros.inference.proposal import BOOTSTRAP, Proposal
from probloc_ros.models.motion import MAX_TURN_SIGMA, Motion
from probloc_ros.models.sensor import Likelihood, SensorModel
from probloc_ros.odometry.keyframes import Keyframe
from probloc_ros.registration.likelihood_field import FieldLikelihood
from probloc_ros.relocalization.parameters import ParticleParameters
from probloc_ros.settings import Settings

_IMPOSSIBLE = -1e9  # a log likelihood; with -inf for every particle, no later scan could weight them
_START_COUNT = 16  # of the informed proposal's fits, when the motion spans several basins


class PluginLikelihood(NamedTuple):
    """The likelihood of another sensor model. The likelihood field only builds the proposal."""

    likelihood: Likelihood
    scan: FieldLikelihood

    def log_sensor(self, poses: Floats) -> Floats:
        """Return the other model's log likelihood, in which NaN means impossible."""
        self.scan.sensor.effort += poses.shape[1]
        values = self.likelihood.log_sensor(poses)
        return np.where(np.isfinite(values), values, _IMPOSSIBLE)

    def fit(self, priors: Floats) -> Floats:
        """Return the likelihood field's fit."""
        return self.scan.fit(priors)


class KeyframeFilter:
    """Runs a `MixtureFilter` as the settings configure it."""

    def __init__(self, parameters: ParticleParameters, mixture: MixtureFilter, settings: Settings) -> None:
        self._parameters = parameters
        self._mixture = mixture
        self._initial_motion: Motion | None = None
        self.configure(settings, [], None, None)

    def configure(
        self, settings: Settings, moves: list[Move], sensor_model: SensorModel | None, walls: Segments | None
    ) -> None:
        """Set the moves, any sensor model other than the default, and the `walls` at which commanded motion stops."""
        self.moves = moves
        self.sensor_model = sensor_model
        self.walls = walls
        self._settings = settings
        self._proposal = Proposal(settings.motion_share, threads=settings.threads)
        self._mixture.base_count = settings.particles
        self._mixture.filter.resample_below = settings.resample_below

    @property
    def is_starting(self) -> bool:
        """Whether the next keyframe's particles are drawn from an initial pose."""
        return self._initial_motion is not None

    @property
    def can_skip_keyframes(self) -> bool:
        """Whether no move is to run at every keyframe."""
        return self._settings.rejuvenation != "always" and all(move.trigger != "keyframe" for move in self.moves)

    def start(self, pose: Vector, covariance: Symmetric, volume: float) -> None:
        """Draw the next keyframe's particles from a Gaussian that spans `volume` particle bandwidths."""
        self._mixture.start_at(pose, max(round(self._settings.particles * volume), self._settings.particles))
        motion = self._initial_motion = Motion([(0, 0, 0, 0, 0, 0, 0.9), (0, 0, 0, 0, 0, 0, 0.1)]).add_covariance(
            rotate_matrix(covariance, -pose[2])
        )
        motion.levels[1, 3:5] *= 3  # Users understate the error of their position.

    def update(
        self,
        keyframe: Keyframe,
        wheel_step: Vector,
        jump_probability: float,
        likelihood: FieldLikelihood,
        has_fit_dropped: bool,
        is_fit: Callable[[Vector], bool] | None,
    ) -> list[str]:
        """Propagate, weight, resample and rejuvenate. Return the names of the moves that ran.

        `wheel_step` is the calibrated wheel odometry's step, and `is_fit` is None unless the recovery moves are due.
        """
        mixture, settings = self._mixture, self._settings
        is_wide = self.is_starting or has_fit_dropped
        motion = self._initial_motion or self.build_motion(
            keyframe, wheel_step, jump_probability, likelihood.sensor.sigma
        )
        self._initial_motion = None
        # The fitted proposal has one optimum per level, and gains nothing if the motion is narrower than the scan's.
        proposal = BOOTSTRAP
        if settings.proposal == "informed" and len(mixture.modes) == 1:
            if is_wide:
                proposal = self._proposal._replace(starts=_START_COUNT)
            elif self.sensor_model or motion.levels.item(0, 3) > self._parameters.informed_proposal_sigma:
                proposal = self._proposal
        if self.sensor_model:
            scan = likelihood.sensor.given(keyframe.beams)
            mixture.advance(motion, PluginLikelihood(self.sensor_model.given(keyframe.beams), scan), proposal)
        else:
            mixture.advance(motion, likelihood, proposal)
        return mixture.rejuvenate(self.moves, is_fit, settings.rejuvenation == "always")

    def build_motion(self, keyframe: Keyframe, wheel_step: Vector, jump_probability: float, sigma: float) -> Motion:
        """Return the mixture of the lidar odometry's step and a jump to a pose near the wheels' step."""
        p, step = self._parameters, keyframe.step
        length = hypot(step[0], step[1]) + 0.2 * abs(step[2])
        position = (sigma * p.position_noise) ** 2 * length + 1e-5
        heading = (sigma * p.heading_noise) ** 2 * (abs(step[2]) + length / 2) + 4e-6
        along, across, turn = keyframe.step_variances
        sigmas = sqrt(position + along), sqrt(0.36 * position + across), min(sqrt(heading + turn), MAX_TURN_SIGMA)
        levels = [(*step, *sigmas, 1 - jump_probability)]
        if jump_probability:
            distance, angle = p.jump_sigmas
            levels.append((*wheel_step, distance + length / 2, distance + length / 2, angle, jump_probability))
        return Motion(levels, self.walls)
