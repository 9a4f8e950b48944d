"""Files that each release wrote or read still load completely. The samples are never edited or regenerated."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml

from probloc_ros.io.bag_reader import Bag
from probloc_ros.io.goal_files import load_agenda
from probloc_ros.io.maps import load_map
from probloc_ros.io.params import load_settings
from probloc_ros.io.programs import load_program
from probloc_ros.io.results import read_poses_csv
from probloc_ros.io.saved_pose import compute_map_checksum, load_pose
from probloc_ros.io.trajectories import read_poses, read_tum
from probloc_ros.settings.declaration import get_declarations
from recordings import run_probloc

RELEASES = Path(__file__).parent


@pytest.fixture(params=["0.1.0", "0.2.0"])
def samples(request):
    return RELEASES / request.param


def test_settings_keep_their_names_and_values(samples, caplog):
    settings = load_settings(samples / "settings.yaml")
    saved = yaml.safe_load((samples / "settings.yaml").read_text())["/**"]["ros__parameters"]
    entries = get_declarations(type(settings))
    for name, value in saved.items():
        assert getattr(settings, entries[name].attribute) == (tuple(value) if entries[name].is_list else value), name
    assert (len(saved) > 35, caplog.text) == (True, "")


def test_world_and_program_load(samples):
    world = load_map(samples / "world.json")
    outline = [[0, 0, 6, 0], [6, 0, 6, 3], [6, 3, 4, 4], [4, 4, 0, 4], [0, 4, 0, 0]]
    assert (world.walls.ends.tolist(), len(world.clutter)) == ([*outline, [3, 0, 3, 1]], 3)
    assert load_program(samples / "program.json") == ((1, 2, 0.25), ((1.5, -0.5), (1, 0)))


def test_rooms_and_goals_load(samples):
    agenda = load_agenda(samples / "rooms.json", samples / "goals.json")
    assert agenda.tasks == {"fetch": (1, 1, 0.5), "deliver": (4.5, 2, 0.4)}
    assert agenda.goals == {"errand": {"fetch": (), "deliver": ("fetch",)}}
    assert [agenda.plan.locate(task) for task in agenda.tasks.values()] == ["west", "east"]
    assert agenda.plan.doorways == ((("west", "east"), 3, 2.5),)


@pytest.mark.parametrize(("pose", "map"), [("saved_pose.yaml", "world.json"), ("saved_pose_on_grid.yaml", "map.yaml")])
@pytest.mark.parametrize("version", ["0.1.0", "0.2.0"])
def test_saved_pose_matches_its_map(version, pose, map):
    saved = load_pose(RELEASES / version / pose, "map", compute_map_checksum(load_map(RELEASES / version / map)))
    assert (saved.pose, saved.is_moving, saved.is_clean_exit) == ((1.5, 2.25, -0.5), True, False)


def test_replay_outputs_agree_and_scores_are_unchanged(samples, tmp_path):
    poses = read_poses_csv(samples / "replay/poses.csv")
    assert read_tum(samples / "replay/trajectory.tum").poses == pytest.approx(poses.poses, abs=1e-6)
    with Bag(samples / "replay/results.mcap") as bag:
        assert read_poses(bag, "/amcl_pose").covariances == pytest.approx(poses.covariances)
    scores = Path(shutil.copy(samples / "scores.json", tmp_path))
    (stored,) = json.loads(scores.read_text())["runs"]
    assert run_probloc("evaluate", samples / "replay", "--truth", samples / "truth.tum", "--json", scores).status == 0
    (current,) = json.loads(scores.read_text())["runs"]
    assert {name: current["scores"][name] for name in stored["scores"]} == pytest.approx(stored["scores"])
    assert (current["checks"]["tracked"], current["checks"]["fitness"]) == (100, pytest.approx(np.mean(poses.fitness)))


def test_simulated_bag_replays_onto_its_truth_and_replaces_recorded_outputs(tmp_path):
    samples = RELEASES / "0.2.0"
    output_directory = shutil.copytree(samples / "replay", tmp_path / "out")
    options = ("--map", samples / "map.yaml", "--recorded-start", "--no-report")
    result = run_probloc("replay", samples / "bag", "--out", output_directory, *options)
    assert result.status == 0, result.err
    assert {file.name for file in output_directory.glob("[!.]*")} == {"poses.csv", "trajectory.tum", "summary.json"}
    truth = read_tum(samples / "truth.tum").poses
    assert read_poses_csv(output_directory / "poses.csv").poses == pytest.approx(truth, abs=0.05)
    assert read_tum(samples / "replay/smoothed.tum").poses == pytest.approx(truth, abs=0.01)


def test_results_without_manifest_are_never_overwritten(tmp_path):
    """Release 0.1.0 wrote no manifest."""
    samples = RELEASES / "0.1.0/replay"
    output_directory = shutil.copytree(samples, tmp_path / "out")
    result = run_probloc("replay", samples / "results.mcap", "--out", output_directory)
    assert (result.status, "Refusing to overwrite" in result.err) == (1, True)
    assert {file.name: file.read_bytes() for file in output_directory.iterdir()} == {
        file.name: file.read_bytes() for file in samples.iterdir()
    }
