"""Outdated, partial and wrong maps, and degenerate geometry.

The bounds on the error and on false alarms are the field benchmark's targets for that kind of site.
"""

from math import dist

import numpy as np
import pytest

from localizer.runs import (
    compute_offsets,
    compute_position_sigmas,
    create_localizer,
    find_overconfident,
    run_scenario,
    simulate,
)
from probloc_ros.experiments.trials import run_localizer
from probloc_ros.localizer.localizer import Localizer
from probloc_ros.report.metrics import is_inside_ellipse
from probloc_ros.settings import Settings

SEEDS = range(2)
WARM_UP_TIME = 5.0  # s that the benchmark excludes


class WestWing:
    """A beacon's likelihood that selects the western of the twin rooms, and is constant within each."""

    side = -1

    def __init__(self, map, settings):
        pass

    def given(self, beams):
        return self

    def log_sensor(self, poses):
        return np.where(self.side * (poses[0] - 8.5) > 0, 0.0, -20.0)


class EastWing(WestWing):
    side = 1


def has_low_fitness(run):
    """On a correct map, every scan's fitness is near 1."""
    return min(estimate.fitness for estimate in run.estimates) < 0.9


def find_covered(run):
    return is_inside_ellipse(compute_offsets(run), run.trajectory.covariances)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(
    ("scenario", "rmse", "max_false_alarm"),
    [("stale_map", 0.08, 15), ("moved_racks", 0.08, 10), ("see_through", 0.04, 10)],
)
def test_tracks_on_outdated_map(scenario, rmse, max_false_alarm, seed):
    run = run_scenario(scenario, seed=seed)
    scores = run.compute_scores(WARM_UP_TIME)
    assert has_low_fitness(run)
    assert scores.rmse < rmse
    assert scores.lost == 0
    assert scores.false_alarm < max_false_alarm
    assert find_overconfident(run).mean() <= (0.01 if scenario == "moved_racks" else 0)


@pytest.mark.parametrize("seed", SEEDS)
def test_keeps_aisle_among_restocked_racks(seed):
    run = run_scenario("restocked", seed=seed)
    assert has_low_fitness(run)
    assert run.compute_scores().lost == 0
    assert not find_overconfident(run).any()


@pytest.mark.parametrize("seed", SEEDS)
def test_crosses_map_gaps(seed):
    run = run_scenario("gaps", seed=seed)
    scores = run.compute_scores(WARM_UP_TIME)
    assert has_low_fitness(run)
    assert scores.rmse < 0.12
    assert scores.lost < 1.5
    assert scores.misled == 0
    assert run.false_jumps == 0


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("scale", [1.01, 0.99])
def test_covariance_is_consistent_on_misscaled_plan(scale, seed):
    run = run_scenario("plan", map_scale=scale, seed=seed)
    scores = run.compute_scores(WARM_UP_TIME)
    assert scores.rmse < 0.04
    assert scores.coverage >= 90
    assert np.sqrt(np.mean(compute_position_sigmas(run)[50:] ** 2)) < 0.1
    assert scores.false_alarm < 3
    assert not find_overconfident(run).any()


@pytest.mark.parametrize("seed", SEEDS)
def test_trailer_is_not_matched_to_wall(seed):
    run = run_scenario("trailer", seed=seed)
    assert min(estimate.fitness for estimate in run.estimates) < 0.5
    assert run.compute_scores(WARM_UP_TIME).rmse < 0.1
    assert run.compute_scores().lost == 0
    assert not find_overconfident(run).any()


@pytest.mark.parametrize("seed", SEEDS)
def test_covariance_is_consistent_across_empty_hall(seed):
    simulation = simulate("hall", seed=seed)
    pairs = list(simulation)
    run = run_localizer(create_localizer(simulation), pairs)
    blind = np.flatnonzero([not np.isfinite(observation.scan.ranges).any() for observation, _ in pairs])
    assert compute_position_sigmas(run)[blind[-1]] > compute_position_sigmas(run)[blind[0]]
    assert find_covered(run).mean() >= 0.9
    assert find_covered(run)[blind[-1] :].mean() >= 0.9
    assert not find_overconfident(run).any()
    assert run.estimates[blind[-1] + 1].probability > 0.98  # A wall that comes into view does not indicate a kidnap.
    # A straight wall constrains only the distance from it.
    assert abs(compute_offsets(run)[0, -1]) < 0.05 < np.sqrt(run.trajectory.covariances[2, -1]) < 5


@pytest.mark.parametrize("seed", SEEDS)
def test_covariance_is_consistent_in_ring_corridor(seed):
    run = run_scenario("ring", seed=seed)
    assert run.compute_scores().coverage >= 90
    assert not find_overconfident(run).any()
    assert compute_position_sigmas(run)[-1] < 0.05 < compute_position_sigmas(run).max() < 2.5
    assert run.errors[-1] < 0.05


@pytest.mark.parametrize("is_given", [True, False], ids=["given a pose", "searching"])
def test_lost_state_implies_low_fitness(is_given):
    fitness_while_lost = []
    for seed in SEEDS:
        other = simulate(world="random", seed=seed + 50)
        localizer = create_localizer(other) if is_given else Localizer(other.map)
        for observation, _ in simulate(world="random", seed=seed, duration=20.0):
            if (estimate := localizer.observe(observation)).state == "lost":
                fitness_while_lost.append(estimate.fitness)
                assert estimate.cause
    assert len(fitness_while_lost) > 100
    assert max(fitness_while_lost) < 0.5


@pytest.mark.parametrize("seed", SEEDS)
def test_ray_model_covariance_is_consistent_in_crowd(seed):
    run = run_scenario("crowd", Settings(sensor_model="ray"), seed=seed, duration=12.0)
    assert run.compute_scores(2).coverage >= 90
    assert run.compute_scores(2).rmse < 0.05
    assert np.median(compute_position_sigmas(run)) < 0.1


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(("model", "x"), [("WestWing", 4.5), ("EastWing", 12.5)])
def test_user_sensor_model_resolves_alias(model, x, seed):
    simulation = simulate("twin_rooms", seed=seed, duration=3.0)
    localizer = Localizer(simulation.map, Settings(sensor_model=f"{__name__}:{model}"))
    run_localizer(localizer, simulation)
    best = localizer.hypotheses()[0]
    assert best.pose.x == pytest.approx(x, abs=0.5)
    assert best.probability > 0.9


def assert_consistent_belief(localizer, estimate):
    """Compare `estimate` with the hypotheses and samples, and return the samples' positions."""
    hypotheses = localizer.hypotheses()
    assert hypotheses[0].pose == pytest.approx(estimate.pose)
    assert hypotheses[0].probability == pytest.approx(estimate.probability)
    assert sum(hypothesis.probability for hypothesis in hypotheses) <= 1 + 1e-9
    positions = localizer.sample(4000, seed=0).poses[:2].T
    for hypothesis in hypotheses[:2]:
        probability = sum(other.probability for other in hypotheses if dist(other.pose[:2], hypothesis.pose[:2]) < 0.5)
        assert np.mean(np.hypot(*(positions - hypothesis.pose[:2]).T) < 0.5) == pytest.approx(probability, abs=0.04)
    return positions


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(("scenario", "state"), [("low_noise", "tracking"), ("twin_rooms", "ambiguous")])
def test_estimate_samples_and_hypotheses_agree(scenario, state, seed):
    run = run_scenario(scenario, seed=seed, duration=3.0)
    estimate = run.estimates[-1]
    assert estimate.state == state
    displacements = assert_consistent_belief(run.localizer, estimate) - estimate.pose[:2]
    if state == "tracking":  # The covariance is then that of the best hypothesis alone.
        displacements = displacements[np.hypot(*displacements.T) < 0.5]
    assert np.sqrt(np.mean(np.sum(displacements**2, axis=1))) == pytest.approx(
        compute_position_sigmas(run)[-1], rel=0.2
    )


@pytest.mark.parametrize("seed", SEEDS)
def test_lost_belief_spans_map(seed):
    run = run_scenario("kidnap", Settings(remedies=("drift", "grid")), seed=seed, kidnap_period=2.0, duration=3.5)
    assert run.estimates[-1].state == "lost"
    assert assert_consistent_belief(run.localizer, run.estimates[-1]).std(axis=0).min() > 3
    assert compute_position_sigmas(run)[-1] > 3
