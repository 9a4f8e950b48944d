"""With compilation off, the kernels run as Python and give the same results to rounding."""

import json
import os
import subprocess
import sys

import numba
import numpy as np

from probloc_ros.geometry.pose import Pose
from probloc_ros.geometry.segments import Segments
from probloc_ros.inference.backtracking import Backtrack
from probloc_ros.inference.filter import ParticleFilter
from probloc_ros.inference.moves.block import Block
from probloc_ros.inference.moves.drift import Drift
from probloc_ros.inference.moves.grid import Grid
from probloc_ros.localizer.localizer import Localizer
from probloc_ros.maps.world import WallWorld
from probloc_ros.models.path_model import PathModel
from probloc_ros.models.ray_sensor import RaySensor, fan
from probloc_ros.models.scan import Observation, Scan
from probloc_ros.settings import Settings

ROOM = WallWorld(Segments.from_polylines([[(0, 0), (3, 0), (3, 1.3), (2.2, 1.5), (1.9, 2.4), (0, 2.1), (0, 0)]]))
KIDNAPPED = 1.0, 1.6, 2.0


def run_tutorial_filter():
    rng, results = np.random.default_rng(0), []
    for world in ROOM, ROOM.to_grid(0.1):
        model = PathModel(Pose(1, 1, 0), [(1, 0.2), (1, 0)], RaySensor(world), fan(5), 0.1, 0.05)
        filter = ParticleFilter(model.start, rng, 6, remedies=[Drift(), Grid(backward="fast"), Block(), Backtrack()])
        paths = filter.run(model.steps(model.simulate(rng).readings))
        results += [*paths.poses.ravel(), paths.log_evidence]
    return results


def run_default_filter(kidnapped_count, **changes):
    """Track a robot, and then observe `kidnapped_count` scans at 5 Hz after a kidnap. Return the estimates."""
    localizer, rng = Localizer(ROOM.to_grid(0.1), Settings(particles=8, beams=32, **changes)), np.random.default_rng(0)
    localizer.set_pose(Pose(0.8, 0.8, 0.0))
    rays, estimates = fan(32, 6.0), []
    for t, pose in enumerate([(0.8, 0.8, 0.0), (1.1, 0.8, 0.0), (1.4, 0.8, 0.0)] + [KIDNAPPED] * kidnapped_count):
        ranges = RaySensor(ROOM, 0.01).sample(np.array(pose)[:, None], rays, rng)[0]
        estimates.append(localizer.observe(Observation(Scan(0.2 * t, ranges, -3.0, 6.0 / 31), Pose(0.3 * min(t, 3)))))
    return estimates


def summarize_default_filter():
    estimates = run_default_filter(3, rejuvenation="always", backtrack_schedule=(2,))
    remedies = [list(each.remedies) for each in estimates]
    return [[*each.pose, *each.covariance.diagonal() ** 0.5] for each in estimates], remedies


def test_results_match_without_compilation():
    environment = {**os.environ, "NUMBA_DISABLE_JIT": "1"}
    output = subprocess.run([sys.executable, __file__], env=environment, stdout=subprocess.PIPE, check=True).stdout
    is_uncompiled, paths, estimates, remedies = json.loads(output)
    assert is_uncompiled
    np.testing.assert_allclose(paths, run_tutorial_filter(), rtol=1e-9, atol=1e-9)
    compiled_estimates, compiled_remedies = summarize_default_filter()
    assert remedies == compiled_remedies
    assert {"drift", "grid", "backtrack", "search", "relocate"} <= set().union(*remedies)
    np.testing.assert_allclose(estimates, compiled_estimates, atol=1e-4)  # The field's kernels are in float32.


def test_kidnap_within_small_room_is_noticed_at_once_and_found_within_half_a_second():
    *_, first, _, third = run_default_filter(3)
    assert (first.state, first.moved, third.state) == ("lost", True, "tracking")
    np.testing.assert_allclose(third.pose, KIDNAPPED, atol=0.02)


if __name__ == "__main__":
    print(json.dumps([numba.config.DISABLE_JIT, run_tutorial_filter(), *summarize_default_filter()]))
