"""Map updates from scans at exact poses."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from probloc_ros.geometry.pose import Pose
from probloc_ros.geometry.segments import Segments
from probloc_ros.map_update.run import compute_inlier_ratio, update_map
from probloc_ros.maps.changes import resize_grid
from probloc_ros.maps.grid import FREE, OCCUPIED, UNKNOWN, OccupancyGrid
from probloc_ros.maps.world import WallWorld
from probloc_ros.models.scan import Observation, Scan
from probloc_ros.replay.offline_smoother import SmoothedRun
from probloc_ros.smoothing.two_filter_smoother import EstimateSequence
from recordings import simulate_drive

RAYS = np.outer([0, 0, 1], np.linspace(-np.pi, np.pi, 360, endpoint=False))
PATH = [Pose(x, 1.0, 0.1) for x in np.arange(1, 9, 0.16)]


def make_box(left, bottom, right, top):
    return np.array([[left, bottom], [right, bottom], [right, top], [left, top], [left, bottom]], float)


def make_room(*objects):
    return WallWorld(Segments.from_polylines([make_box(0, 0, 10, 6), *objects]))


def update_from_observations(grid, observations, poses, mask=None, confirmed=True, sigma=0.01):
    count = len(poses)
    covariances = np.tile(np.diag([sigma, sigma, 0.002]) ** 2, (count, 1, 1))
    track = EstimateSequence(np.array(poses), covariances, np.full(count, confirmed), np.ones(count))
    return update_map(grid, SmoothedRun(observations, track, []), mask)


def update_from_drive(grid, get_world, path=PATH, overhead=None, **options):
    """`get_world` returns the world at each step of `path`. The steps are 0.5 s apart."""
    rng, observations = np.random.default_rng(0), []
    for step, pose in enumerate(path):
        ranges = get_world(step).cast_rays(np.array(pose)[:, None], RAYS)[0] + rng.normal(0, 0.01, 360)
        observations.append(Observation(Scan(step / 2, ranges, -np.pi, np.pi / 180, overhead=overhead), pose))
    return update_from_observations(grid, observations, path, **options)


def get_value(grid, x, y):
    column, row = grid.to_cells(np.array([[x], [y]]))[:, 0].astype(int)
    return grid.cells[row, column]


OLD_BOX, NEW_BOX = make_box(2, 3, 3, 4), make_box(6, 3, 7, 4)


@pytest.mark.parametrize("resolution", [0.02, 0.05, 0.1])
def test_new_object_is_added_and_missing_one_removed(resolution):
    before = make_room(OLD_BOX).to_grid(resolution)
    after = update_from_drive(before, lambda step: make_room(NEW_BOX)).map
    assert compute_inlier_ratio(after, np.array([np.linspace(6, 7, 20), np.full(20, 3.0)])) == 1
    assert compute_inlier_ratio(after, Segments.from_polylines([OLD_BOX]).sample_points(0.05)[0]) == 0
    assert get_value(after, 2.5, 3.5) == FREE
    changed = after.to_points(np.array(np.nonzero(after.cells != before.cells)[::-1]))
    assert np.abs(changed[1] - 3.5).max() < 0.6
    assert np.array_equal(update_from_drive(after, lambda step: make_room(NEW_BOX)).map.cells, after.cells)


@pytest.mark.parametrize("options", [{"confirmed": False}, {"sigma": 0.3}, {"overhead": np.ones(360, bool)}])
def test_unreliable_poses_and_overhead_rays_remove_nothing(options):
    before = make_room(OLD_BOX).to_grid()
    assert np.array_equal(update_from_drive(before, lambda step: make_room(), **options).map.cells, before.cells)


def test_slightly_moved_furniture_is_removed_from_old_position():
    update = update_from_drive(
        make_room(make_box(7, 3, 8, 4)).to_grid(), lambda step: make_room(make_box(7.3, 3.3, 8.3, 4.3)), PATH[:20]
    )
    assert (get_value(update.map, 7, 3.5), get_value(update.map, 7.3, 3.8)) == (FREE, OCCUPIED)


def test_mask_with_own_origin_protects_its_area():
    mask = OccupancyGrid(np.full((5, 5), OCCUPIED, np.int8), 0.5, Pose(4.0, 2.5, np.pi / 2))
    update = update_from_drive(make_room(OLD_BOX).to_grid(), lambda step: make_room(NEW_BOX), mask=mask)
    assert [get_value(update.map, x, 3) for x in (2.5, 6.5)] == [OCCUPIED, OCCUPIED]
    assert update.cells["masked"].shape[1] > 80


@pytest.mark.parametrize("steps", [range(10, 14), range(30), range(30, 50)])
def test_temporary_object_is_not_added(steps):
    update = update_from_drive(
        make_room().to_grid(), lambda step: make_room(make_box(5, 3, 5.4, 3.3)) if step in steps else make_room()
    )
    assert update.cells["appeared"].shape[1] == 0


def test_partition_without_returns_stays_until_driven_through():
    grid = make_room().to_grid()
    grid.cells[90, 11:210] = OCCUPIED  # drawn into the map, at y = 4
    assert update_from_drive(grid, lambda step: make_room()).cells["gone"].shape[1] == 0
    through = [Pose(9.0, y, 1.5) for y in np.arange(1, 5, 0.16)]
    assert get_value(update_from_drive(grid, lambda step: make_room(), PATH + through).map, 9, 4) == FREE


def test_thick_glass_keeps_back_face_next_to_removed_cabinet():
    pane, cabinet = make_box(4, 3, 4.6, 3.12), make_box(4.6, 3, 5.6, 4)

    def cast(pose, rays):
        is_head_on = np.abs(pose[2] + rays[2] - np.pi / 2) < 0.3
        return np.where(is_head_on, make_room(pane).cast_rays(pose, rays), make_room().cast_rays(pose, rays))

    removed = update_from_drive(make_room(pane, cabinet).to_grid(), lambda step: SimpleNamespace(cast_rays=cast)).cells[
        "gone"
    ]
    assert (removed.shape[1] > 50, removed[0].min() > 4.55) == (True, True)


def test_map_grows_without_shifting():
    whole = make_room(NEW_BOX).to_grid()
    far = Pose(5e5, 1e5, 0.7)
    half = resize_grid(replace(whole, origin=far.compose(whole.origin)), np.array([100, 0]), np.array([221, 141]))
    rays = [
        Scan(i / 2, make_room(NEW_BOX).cast_rays(np.array(pose)[:, None], RAYS)[0], -np.pi, np.pi / 180)
        for i, pose in enumerate(PATH)
    ]
    grown = update_from_observations(
        half, [Observation(scan, Pose()) for scan in rays], [far.compose(pose) for pose in PATH]
    ).map
    assert compute_inlier_ratio(grown, far.transform_points(make_room().walls.sample_points(0.1)[0])) > 0.95
    assert get_value(grown, *far.compose(Pose(2, 4))[:2]) == FREE
    assert get_value(grown, *far.compose(Pose(6.5, 3.5))[:2]) == UNKNOWN
    walls = half.to_points(np.array(np.nonzero(half.cells == OCCUPIED)[::-1]))
    assert grown.to_cells(walls) % 1 == pytest.approx(0.5, abs=1e-6)


@pytest.mark.parametrize(("scenario", "max_added_fraction"), [("glass", 0.001), ("crowd", 0.0)])
def test_glass_is_not_removed_and_crowd_is_not_added(scenario, max_added_fraction):
    run = simulate_drive(30.0, scenario=scenario)
    update = update_from_observations(run.map, [step.observation for step in run.steps], run.truth.poses.T)
    assert update.cells["gone"].shape[1] == 0
    assert update.cells["appeared"].shape[1] <= max_added_fraction * (run.map.cells == OCCUPIED).sum()
    assert (update.cells["glass"].shape[1] > 100) == (scenario == "glass")


def test_person_seen_only_during_a_short_pause_is_not_added():
    person = make_box(3, 2, 3.4, 2.3)
    for step_count, is_added in ((10, False), (24, True)):
        update = update_from_drive(make_room().to_grid(), lambda step: make_room(person), PATH[:step_count])
        assert (update.cells["appeared"].size > 0) == is_added


def make_line(*coordinates):
    return np.reshape(coordinates, (-1, 2)).astype(float)


DOOR = make_line(4, 3, 4.9, 3)


@pytest.mark.parametrize(
    "walls",
    [
        [make_line(0, 3, 4, 3), make_line(4.9, 3, 10, 3)],
        [make_line(0, 3, 4, 3), make_line(4.9, 3, 9, 3)],
        [make_line(4, 3, 3.6, 3, 3.6, 4.7, 5.3, 4.7, 5.3, 3, 4.9, 3)],
    ],
    ids=["only door", "second door far away", "closet"],
)
def test_shut_door_is_reported_and_not_added(walls):
    cabinet = make_box(7, 2.2, 8, 3)
    update = update_from_drive(make_room(*walls).to_grid(), lambda step: make_room(*walls, DOOR, cabinet))
    assert update.blocked_passages == [pytest.approx((4.45, 3), abs=0.1)]
    assert compute_inlier_ratio(update.map, make_line(4.3, 3, 4.45, 3, 4.6, 3).T) == 0
    assert compute_inlier_ratio(update.map, make_line(7.2, 2.2, 7.8, 2.2).T) == 1
    assert "closes a passage" in update.format_summary()[-1]


@pytest.mark.parametrize("corners", [(4, 2, 6.5, 4), (0, 3.5, 2.5, 6), (4, 3.5, 6, 6)], ids=["free", "corner", "wall"])
def test_large_object_is_added_although_it_encloses_free_space(corners):
    path = [*PATH, *(Pose(9, y) for y in np.arange(1, 5, 0.16))]
    update = update_from_drive(make_room().to_grid(), lambda step: make_room(make_box(*corners)), path)
    assert (update.blocked_passages, update.cells["appeared"].shape[1] > 70) == ([], True)


def test_gain_is_reported_only_if_held_out_scans_show_it():
    grid = make_room().to_grid()
    permanent = update_from_drive(grid, lambda step: make_room(make_box(3, 2, 7, 3)))
    assert permanent.held_out_inlier_ratio > permanent.old_inlier_ratio + 0.1
    assert len(permanent.format_summary()) == 2
    # One pass: a partition at x = 5 hides each new object from the other half of the drive.
    partition, objects = make_line(5, 0, 5, 6), [make_box(2, 2, 3, 3), make_box(7, 2, 8, 3)]
    single_pass = update_from_drive(make_room(partition).to_grid(), lambda step: make_room(partition, *objects))
    assert single_pass.cells["appeared"].shape[1] > 40
    assert single_pass.held_out_inlier_ratio == pytest.approx(single_pass.old_inlier_ratio, abs=0.005)
    assert "no gain" in single_pass.format_summary()[-1]
