"""The tuned parameters of all stages. Settings are for users; these are for developers and for the ablation."""

from typing import NamedTuple

from probloc_ros.calibration.parameters import CalibrationParameters
from probloc_ros.inference.mixture import MixtureParameters
from probloc_ros.integrity.kidnap_detector import KidnapParameters
from probloc_ros.integrity.monitor import IntegrityParameters
from probloc_ros.odometry.parameters import KeyframeParameters, SubmapParameters, VelocityParameters, WheelParameters
from probloc_ros.registration.comoving_filter import ComovingParameters
from probloc_ros.registration.parameters import TrackerParameters
from probloc_ros.relocalization.parameters import (
    BeliefParameters,
    EvidenceParameters,
    ParticleParameters,
    WeightParameters,
)


class Parameters(NamedTuple):
    """One record for each component."""

    calibration: CalibrationParameters = CalibrationParameters()
    wheels: WheelParameters = WheelParameters()
    velocity: VelocityParameters = VelocityParameters()
    submap: SubmapParameters = SubmapParameters()
    keyframes: KeyframeParameters = KeyframeParameters()
    comoving: ComovingParameters = ComovingParameters()
    tracker: TrackerParameters = TrackerParameters()
    mixture: MixtureParameters = MixtureParameters()
    particles: ParticleParameters = ParticleParameters()
    evidence: EvidenceParameters = EvidenceParameters()
    weights: WeightParameters = WeightParameters()
    belief: BeliefParameters = BeliefParameters()
    kidnap: KidnapParameters = KidnapParameters()
    integrity: IntegrityParameters = IntegrityParameters()
