"""The exponential backoff between searches."""

import numpy as np

from probloc_ros.geometry.pose import Pose
from probloc_ros.relocalization.parameters import BeliefParameters
from probloc_ros.relocalization.search_scheduler import SearchScheduler
from synthetic_scans import build_keyframe, cast_ranges, get_map

KEYFRAME = build_keyframe(cast_ranges("room", Pose(3.0, 2.5)))


def run_search(scheduler, keyframe, is_urgent=False):
    """Return whether `keyframe` starts a search."""
    scheduler.schedule_search(keyframe, get_map("room").coarse, 1, is_urgent)
    search, scheduler.search = scheduler.search, None
    return search is not None


def test_backoff_doubles_in_novelty_up_to_limit():
    scheduler = SearchScheduler(BeliefParameters(search_backoff=(0.25, 1.0)))
    is_searched = [run_search(scheduler, KEYFRAME._replace(novelty=0.25)) for _ in range(13)]
    assert np.flatnonzero(is_searched).tolist() == [0, 1, 3, 7, 11]


def test_repeated_scan_is_searched_again_only_if_urgent_or_reset():
    scheduler, repeated = SearchScheduler(BeliefParameters()), KEYFRAME._replace(novelty=0.0)
    assert [run_search(scheduler, repeated, is_urgent) for is_urgent in (False, False, True)] == [True, False, True]
    scheduler.reset_backoff()
    assert run_search(scheduler, repeated)


def test_scan_with_little_surface_is_not_searched():
    keyframe = build_keyframe(np.where(np.arange(180) < 10, 2.0, np.inf))
    assert not run_search(SearchScheduler(BeliefParameters()), keyframe, is_urgent=True)


def test_depth_camera_view_of_a_corridor_is_searched():
    keyframe = build_keyframe(np.where(np.arange(180) < 30, 1.6, np.inf))  # 60 degrees, and 1.7 m of surface
    assert run_search(SearchScheduler(BeliefParameters()), keyframe)
