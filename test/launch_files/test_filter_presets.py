"""The launch argument `filter`. These tests do not need launch."""

import ast

import pytest

from localizer.runs import run_scenario
from probloc_ros.resources import share_path
from probloc_ros.settings import Settings

MODULE = ast.parse(share_path("launch/localize.launch.py").read_text())
FILTERS = ast.literal_eval(next(node.value for node in MODULE.body if isinstance(node, ast.Assign)))


@pytest.mark.parametrize("name", FILTERS)
def test_each_filter_tracks_and_runs_its_own_moves(name):
    result = run_scenario(settings=Settings(**FILTERS[name]), duration=6.0, rays=120)
    assert result.errors[-1] < 0.1
    active_moves = {move.name for move in result.localizer.moves if move.runs}
    expected = {"plain": set(), "bootstrap": set(), "rejuvenated": {"drift", "grid"}}.get(name, {"drift"})
    assert active_moves == expected
    if name == "plain":  # Without resampling, the weights degenerate.
        assert result.estimates[-1].effective_sample_size < 0.2 * result.estimates[-1].particles
