import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from probloc_ros.io.map_writer import save_grid
from probloc_ros.io.maps import load_map
from probloc_ros.maps.grid import FREE, OCCUPIED
from probloc_ros.replay.outputs import replay_bag
from recordings import record_bag, run_probloc, simulate_drive


def simulate_changed_site():
    return simulate_drive(30.0, scenario="changed")


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    directory = tmp_path_factory.mktemp("site")
    record_bag(directory / "bag", simulate_changed_site())
    save_grid(simulate_changed_site().map, directory / "map.yaml")
    return directory


def run_update_map(site, out, *options, map=None):
    start = ("--initial-pose", *simulate_changed_site().start)
    return run_probloc("update-map", site / "bag", "--map", map or site / "map.yaml", *start, "--out", out, *options)


def test_repeated_updates_raise_fitness_and_keep_the_frame(site, tmp_path):
    old = (site / "map.pgm").read_bytes()
    run = run_update_map(site, tmp_path, *[site / "bag"] * 4)
    assert (run.status, run.err, run.out.count("wall cells added")) == (0, "", 5)
    before, after = (
        replay_bag(site / "bag", each / "map.yaml", simulate_changed_site().start).results for each in (site, tmp_path)
    )
    assert before["fitness"].mean() < 0.9 < 0.97 < after["fitness"].mean()
    assert (
        np.median(simulate_changed_site().errors(after.to_trajectory()))
        < np.median(simulate_changed_site().errors(before.to_trajectory())) + 0.005
    )
    assert ((site / "map.pgm").read_bytes(), Image.open(tmp_path / "changes.png").width > 500) == (old, True)


def test_full_mask_leaves_every_cell_unchanged(site, tmp_path):
    graded = replace(
        simulate_changed_site().map,
        cells=np.where(simulate_changed_site().map.cells == FREE, np.int8(20), simulate_changed_site().map.cells),
    )
    save_grid(graded, tmp_path / "graded.yaml")
    save_grid(replace(graded, cells=np.full_like(graded.cells, OCCUPIED)), tmp_path / "mask.yaml")
    run = run_update_map(site, tmp_path / "out", "--mask", tmp_path / "mask.yaml", map=tmp_path / "graded.yaml")
    assert (run.status, "under the mask" in run.out) == (0, True)
    assert np.array_equal(load_map(tmp_path / "out/map.yaml").cells, graded.cells)


def test_input_map_files_are_never_overwritten(site, tmp_path):
    shutil.copy(site / "map.pgm", tmp_path)
    shutil.copy(site / "map.yaml", tmp_path / "lab.yaml")  # It names map.pgm.
    for map, out in ((site / "map.yaml", site), (tmp_path / "lab.yaml", tmp_path)):
        run = run_update_map(site, out, map=map)
        assert (run.status, "is an input" in run.err, (out / "changes.png").exists()) == (1, True, False)


def test_unlocalized_recording_writes_nothing(site, tmp_path):
    bag = record_bag(
        tmp_path / "bag", simulate_drive(1.0), alter=lambda scan: scan._replace(ranges=np.full(180, np.inf))
    )
    run = run_probloc("update-map", bag, "--map", site / "map.yaml", "--out", tmp_path / "out")
    assert (run.status, "never localized" in run.err, (tmp_path / "out").exists()) == (1, True, False)


def test_weekly_update_benchmark_starts_with_equal_maps(monkeypatch, request):
    monkeypatch.syspath_prepend(request.config.rootpath)
    from benchmarks.fresh_map import simulate_weeks

    (week,) = simulate_weeks(1, 7.0)
    assert week["First map: RMSE, cm"] == week["Updated weekly: RMSE, cm"] < 3
