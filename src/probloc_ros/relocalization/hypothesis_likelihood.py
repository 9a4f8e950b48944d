"""Scores a keyframe from pose hypotheses, in two ways.

The class likelihood ratio compares a hypothesis with the null hypothesis: p(scan | true pose) / p(scan | wrong search
peak). Each patch of surface is an inlier, a short reading or a map penetration. In a map-quality class with the correct
fraction q, and with the chance inlier ratio c, a patch is an outlier with probability (1 - q)(1 - c). The class is
marginalized with different frequencies at true and at wrong poses, whose ratios bound the evidence of one keyframe.

The endpoint score compares hypotheses with each other. It is the particles' log likelihood, less a penalty for map
penetrations, and is also summed by region so that its noise can be estimated.
"""

from collections.abc import Sequence
from math import exp, log, sqrt
from typing import NamedTuple

import numpy as np
from numpy import float32 as f32

from probloc_ros.arrays import Floats, Ints
from probloc_ros.geometry.gaussian_mixture import get_component
from probloc_ros.jit import kernel
from probloc_ros.maps.surface import Kinds, Lines
from probloc_ros.odometry.keyframes import Keyframe
from probloc_ros.records import pack_parameters
from probloc_ros.registration.field_scoring import compute_cauchy_weight
from probloc_ros.registration.likelihood_field import FieldLikelihood, LikelihoodFieldModel
from probloc_ros.registration.match_statistics import (
    INLIER,
    PENETRATION,
    SHORT,
    UNMAPPED,
    classify_beams,
)
from probloc_ros.relocalization.parameters import MAP_QUALITY_CLASSES, EvidenceParameters

_CORRECT_FRACTION, _PENETRATION_FRACTION, _TRUE_FREQUENCY, _WRONG_FREQUENCY = range(4)  # the classes' columns
_DEFAULT_CLASSES = np.array(MAP_QUALITY_CLASSES)
_GOOD_CLASS_COUNT = 2  # the first ones
_UNMATCHED_CLASS_COUNT = 2  # the last ones, in which almost no beam is an inlier
_MAX_BEAM_COUNT = 72


class Evidence(NamedTuple):
    """A keyframe's scores, with one element for each hypothesis."""

    log_ratios: Floats  # against the null hypothesis, if all of the surface were new
    scores: Floats  # of the endpoints, on the new surface
    misfit_lengths: Floats  # m of new surface that are outliers
    obstacle_ratio: float  # fraction of the reference hypothesis's beams that unmapped objects have shortened


class HypothesisLikelihood:
    """The frequencies of the map-quality classes adapt to the site by online expectation-maximization."""

    def __init__(self, parameters: EvidenceParameters, sensor: LikelihoodFieldModel) -> None:
        self._parameters = parameters
        self._packed_parameters = pack_parameters(parameters)
        self._sensor = sensor
        self._classes = _DEFAULT_CLASSES.copy()

    @property
    def good_map_probability(self) -> float:
        """The fraction of this site's keyframes for which the map is good."""
        return float(self._classes[:_GOOD_CLASS_COUNT, _TRUE_FREQUENCY].sum())

    def reset(self) -> None:
        """Forget the site's class frequencies."""
        self._classes = _DEFAULT_CLASSES.copy()

    def build_particle_likelihood(self, keyframe: Keyframe, misfit_ratio: float) -> FieldLikelihood:
        """Return the endpoint likelihood of the keyframe's new surface, tempered by the beams' `misfit_ratio`."""
        p, sensor, beams = self._parameters, self._sensor, keyframe.new_surface
        # On a precise map, the tails of a wide likelihood would drag the particles to objects that have been moved.
        width = self._get_width(min(p.particle_sigma_factor * sensor.sigma, p.endpoint_sigma))
        weight = p.weight_per_meter * max(1 - p.misfit_tempering * misfit_ratio, p.min_tempering)
        model = width, p.endpoint_peak, weight * beams.surface / beams.points.shape[1]
        return FieldLikelihood(sensor, sensor.field, beams, model, sensor.tolerance)

    def evaluate_hypotheses(
        self, keyframe: Keyframe, gaussians: Floats, region_scores: Floats, reference: int = 0, probability: float = 0.0
    ) -> Evidence:
        """Score `keyframe` from the mean of each of the `gaussians`, and add to that row of `region_scores`.

        The hypothesis with the index `reference` updates the site's class frequencies, weighted by its `probability`.
        """
        p, field, beams = self._parameters, self._sensor.field, keyframe.beams
        self._sensor.effort += len(gaussians)
        scan = field.lines, field.kinds, field.frame, beams.points, keyframe.beam_weights, keyframe.regions
        widths = self._sensor.tolerance, self._get_width(p.endpoint_sigma)
        rate = p.site_rate * keyframe.novelty * probability
        return Evidence._make(
            _evaluate_poses(
                *scan,
                beams.surface,
                widths,
                self._classes,
                rate,
                self._packed_parameters,
                gaussians,
                region_scores,
                reference,
            )
        )

    def _get_width(self, sigma: float) -> float:
        return sqrt(5) * max(sigma, 1.2 * self._sensor.field.resolution)


@kernel
def _evaluate_poses(
    lines: Lines,
    kinds: Kinds,
    frame: Floats,
    all_points: Floats,
    beam_weights: Floats,
    regions: Ints,
    surface: float,
    widths: tuple[float, float],
    classes: Floats,
    adaptation_rate: float,
    parameters: Sequence[EvidenceParameters],
    gaussians: Floats,
    region_scores: Floats,
    reference: int,
) -> tuple[Floats, Floats, Floats, float]:
    p, (tolerance, width) = parameters[0], widths
    total_count = all_points.shape[1]
    count = min(total_count, _MAX_BEAM_COUNT)
    points, lengths, beam_regions = np.empty((4, count), f32), np.empty(count), np.empty(count, np.uint32)
    for i in range(count):
        beam = i * total_count // count
        lengths[i], beam_regions[i] = beam_weights[beam] * total_count / count, regions[beam]
        for row in range(4):
            points[row, i] = all_points[row, beam]
    log_ratios, scores, misfit_lengths = np.empty(len(gaussians)), np.empty(len(gaussians)), np.empty(len(gaussians))
    ratios, likelihoods = np.empty(5), np.empty(len(classes))
    labels, beam_scores = np.empty(count, np.uint8), np.empty(count, f32)
    patch_count, obstacle_ratio = min(surface / p.patch_length, p.max_patch_count), 0.0
    scored_count = count if len(gaussians) > 1 else 0  # Endpoint scores only compare hypotheses.
    for k in range(len(gaussians)):
        pose = get_component(gaussians, k)[0]
        chance = classify_beams(lines, kinds, frame, points, (tolerance, p.wall_depth), pose, labels, beam_scores)
        for label in range(len(ratios)):
            ratios[label] = 0.0
        for i in range(count):
            ratios[labels[i]] += 1 / count
        mapped_sum = 0.0
        for i in range(scored_count):
            t = compute_cauchy_weight(beam_scores[i], f32(1 / width))
            beam_scores[i] = np.log(f32(1) + f32(p.endpoint_peak) * t * t * t)
            beam_scores[i] -= p.penetration_penalty * (labels[i] == PENETRATION)
            mapped_sum += beam_scores[i] * (labels[i] != UNMAPPED)
        # An endpoint in unknown space is neutral: it scores like the pose's other beams, if enough of those are mapped.
        mapped_ratio = 1 - ratios[UNMAPPED]
        unmapped_score = mapped_sum / (count * mapped_ratio + 1e-9) * min(mapped_ratio / p.min_mapped_ratio, 1.0)
        total = misfit_length = 0.0
        for i in range(scored_count):
            score = p.weight_per_meter * lengths[i] * (unmapped_score if labels[i] == UNMAPPED else beam_scores[i])
            misfit_length += lengths[i] * ((labels[i] == SHORT) | (labels[i] == PENETRATION))
            total += score
            region_scores[k, beam_regions[i]] += score
        scores[k], misfit_lengths[k] = total, misfit_length
        log_ratios[k] = _marginalize_classes(ratios, chance, patch_count, classes, likelihoods, p)
        if k == reference:
            # An outdated map leaves about two short readings for each penetration; people cause no penetration.
            obstacle_ratio = ratios[SHORT] - 2 * ratios[PENETRATION]
            _adapt_frequencies(classes, likelihoods, adaptation_rate, p.site_weight)
    return log_ratios, scores, misfit_lengths, obstacle_ratio


@kernel
def _marginalize_classes(
    ratios: Floats, chance: float, patch_count: float, classes: Floats, likelihoods: Floats, p: EvidenceParameters
) -> float:
    """Return the log likelihood ratio. `likelihoods` receives each class's, divided by their mixture at a true pose."""
    inlier, short, penetration = ratios[INLIER], ratios[SHORT], ratios[PENETRATION]
    mapped = inlier + short + penetration
    chance = p.chance_weight * min(chance, inlier) / (mapped + 1e-9)
    maximum = -np.inf
    for r in range(len(classes)):
        outlier, passing = (1 - classes[r, _CORRECT_FRACTION]) * (1 - chance), classes[r, _PENETRATION_FRACTION]
        likelihoods[r] = inlier * np.log(f32(1 - outlier)) + short * np.log(f32(outlier * (1 - passing)))
        likelihoods[r] += penetration * np.log(f32(outlier * passing))
        maximum = max(maximum, likelihoods[r])
    at_true = at_wrong = 0.0
    for r in range(len(classes)):
        likelihoods[r] = exp(patch_count * (likelihoods[r] - maximum))
        at_true += likelihoods[r] * classes[r, _TRUE_FREQUENCY]
        at_wrong += likelihoods[r] * classes[r, _WRONG_FREQUENCY]
    for r in range(len(classes)):
        likelihoods[r] /= at_true
    # Without this factor, a pose at the edge of the map would have no outliers.
    return log(at_true / at_wrong) * (min(mapped / p.min_mapped_ratio, 1.0) if at_true > at_wrong else 1.0)


@kernel
def _adapt_frequencies(classes: Floats, likelihoods: Floats, rate: float, site_weight: float) -> None:
    """Take an online EM step. The unmatched classes are fixed, or a wrong pose would come to seem normal."""
    count, unmatched = len(classes) - _UNMATCHED_CLASS_COUNT, 0.0
    for r in range(count, len(classes)):
        unmatched += likelihoods[r] * classes[r, _TRUE_FREQUENCY]
    rate *= 1 - unmatched
    for r in range(count):
        frequency = classes[r, _TRUE_FREQUENCY]
        target = site_weight * likelihoods[r] * frequency + (1 - site_weight) * _DEFAULT_CLASSES[r, _TRUE_FREQUENCY]
        classes[r, _TRUE_FREQUENCY] += rate * (target - frequency)
