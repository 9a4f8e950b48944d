"""`probloc evaluate` on the runs of several robots."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageColor

from probloc_ros.io.incident_bag import SETTINGS_TOPIC
from probloc_ros.io.map_writer import save_grid
from probloc_ros.io.trajectories import write_tum
from probloc_ros.report.scene import COLOURS
from recordings import record_bag, run_probloc, simulate_drive


def run_evaluate(*options):
    """Return the command's result and the content of its JSON file."""
    run = run_probloc("evaluate", *options, "--jobs", 1, "--json", "scores.json")
    return run, json.loads(Path("scores.json").read_text())


def write_run(name, seconds, error=0.0, lost=(), wrong=()):
    """Write the poses.csv and the truth of a drive along y = 10 at 1 m/s. `lost` and `wrong` are rows, at 10 Hz."""
    stamps = np.arange(10 * seconds + 1) / 10
    (directory := Path(name)).mkdir(exist_ok=True)
    write_tum(directory / "truth.tum", stamps, np.array([2 + stamps, 10 + 0 * stamps, 0 * stamps]))
    lines = [
        f"{stamp},{2 + stamp},{10 + error + 3 * (row in wrong)},0,1,0,1,{'lost' if row in lost else 'tracking'},0.9"
        for row, stamp in enumerate(stamps)
    ]
    (directory / "poses.csv").write_text("\n".join(["stamp,x,y,yaw,cov_xx,cov_xy,cov_yy,state,fitness", *lines]))
    return name


TRUTH = ("--truth", "{bag}/truth.tum")


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_totals_are_weighted_by_duration_and_grouped_by_robot():
    runs = write_run("r1-mon", 10, 0.1, lost=range(50)), write_run("r1-tue", 30, 0.3), write_run("r2-mon", 20, 0.0)
    run, document = run_evaluate(*runs, "r2-missing.tum", *TRUTH, "--group-by", r"(r\d)-")
    first, second, overall = document["totals"]
    assert [total["group"] for total in document["totals"]] == ["r1", "r2", None]
    assert first["metrics"]["rmse"] == pytest.approx(np.sqrt((10 * 0.01 + 30 * 0.09) / 40))
    assert (first["metrics"]["tracked"], first["metrics"]["worst"]) == pytest.approx((87.6, 0.3), abs=0.1)
    assert (second["replays"], second["failed"], overall["replays"], overall["duration"]) == (1, 1, 3, 60)
    assert re.search(r"^all +probloc +3 +1 +1\.0 +603 +21\.6 ", run.out, re.MULTILINE), run.out


def test_total_recovery_is_never_if_any_run_ends_lost():
    run, document = run_evaluate(write_run("a", 5), write_run("b", 5, wrong=range(40, 51)), *TRUTH)
    assert (document["totals"][0]["metrics"]["recovery"], run.out.count("never")) == (None, 2)


def test_saved_baseline_names_what_changed_and_can_fail_the_evaluation():
    runs = write_run("a", 10, 0.05), write_run("b", 10, 0.2), write_run("c", 10, 0.1)
    run_evaluate(*runs, *TRUTH)
    shutil.move("scores.json", "baseline.json")
    assert run_evaluate(*runs, *TRUTH, "--baseline", "baseline.json", "--fail-if-worse")[0].status == 0
    write_run("a", 10, 0.05, lost=range(20)), write_run("b", 10, 0.02), write_run("c", 10, 0.105)
    options = *runs, write_run("new", 10, 0.4), *TRUTH, "--baseline", "baseline.json"
    run, document = run_evaluate(*options)
    changes = {(each["subject"], each["metric"]): each["change"] for each in document["comparison"] if each["change"]}
    expected = {"tracked": "worse", "false_alarm": "worse"}
    assert changes == {
        **{(subject, metric): change for subject in ("a", "all") for metric, change in expected.items()},
        ("b", "rmse"): "better",
        ("all", "rmse"): "better",
    }
    assert (run.status, "3 of 4 replays" in run.out) == (0, True)
    run, _ = run_evaluate(*options, "--fail-if-worse")
    assert (run.status, "a: tracked % is 80.2, and was 100.0 in the baseline." in run.err) == (1, True)


def test_baseline_of_other_runs_is_compared_by_group():
    group_by = ("--group-by", r"r\d")
    run_evaluate(write_run("r1-old", 10, 0.1), write_run("r2-old", 10, 0.1), *TRUTH, *group_by)
    shutil.move("scores.json", "old.json")
    runs = write_run("r1-new", 10, 0.1), write_run("r2-new", 10, 0.3)
    run, document = run_evaluate(*runs, *TRUTH, *group_by, "--baseline", "old.json")
    assert "only the totals" in run.out
    assert [each["subject"] for each in document["comparison"] if each["change"] == "worse"] == ["r2", "all"]


def test_json_file_of_an_earlier_release_is_a_baseline():
    shutil.copytree(Path(__file__).parents[1] / "released/0.1.0", "old")
    shutil.move("old/replay", "replay")
    _, document = run_evaluate("replay", "--truth", "old/truth.tum", "--baseline", "old/scores.json")
    rmse = next(each for each in document["comparison"] if each["metric"] == "rmse")
    assert (rmse["baseline"], rmse["change"]) == (pytest.approx(rmse["current"]), "")


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["--set", "laser_max_range=100", "--baseline-set", "laser_max_range=0.2"], "better"),
        (["--baseline-params", "defaults.yaml"], "worse"),
    ],
)
def test_second_settings_are_the_baseline_and_override_recorded_settings(options, expected):
    def write_settings(bag, step):
        message = bag.create_message("std_msgs/String", '{"laser_max_range": 0.2}')
        bag.write(SETTINGS_TOPIC, step.observation.scan.stamp, message)

    drive = simulate_drive(1.0)
    Path("defaults.yaml").write_text("laser_max_range: 100")
    bag = record_bag(Path("bag"), drive, extra=write_settings)
    run, document = run_evaluate(bag, "--initial-pose", *drive.start, *options)
    changes = {each["metric"]: each["change"] for each in document["comparison"]}
    assert (run.status, len(document["runs"]), changes["fitness"]) == (0, 1, expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--group-by", "("], "not a regular expression"),
        (["--group-by", "robot"], "matches nothing in a"),
        (["--fail-if-worse"], "needs --baseline"),
        (["--baseline-set", "beams=60"], "cannot be replayed"),
        (["--baseline", "other.json"], '"runs" is missing'),
        (["--start-at-amcl", "--start-at-truth"], "only one of"),
    ],
)
def test_invalid_fleet_option_is_rejected_before_any_run(options, message):
    Path("other.json").write_text("{}")
    run = run_probloc("evaluate", write_run("a", 1), *options)
    assert (run.status, run.out, message in run.err) == (1, "", True), run.err


def test_trouble_is_drawn_and_listed_where_it_happened():
    save_grid(simulate_drive(3.0).map, Path("map.yaml"))
    runs = write_run("a", 20, lost=range(30, 50)), write_run("b", 20, lost=range(35, 55), wrong=range(150, 170))
    run, _ = run_evaluate(*runs, *TRUTH, "--map", "map.yaml", "--out", "out")
    hotspots = re.findall(r"at (\S+) (\S+): (\d+) s of trouble in (\d) run", run.out)
    assert np.array(hotspots, float) == pytest.approx(np.array([[6.2, 10, 4, 2], [18, 10, 2, 1]]), abs=0.3)
    pixels = np.asarray(Image.open("out/trouble.png"))[:-60]  # without the legend
    columns = [np.nonzero((pixels == ImageColor.getrgb(COLOURS[name])).all(2))[1] for name in ("unconfirmed", "misled")]
    assert columns[0].max() < pixels.shape[1] / 2 < columns[1].min()
    # Without a truth, the time goes to where the pose was last confirmed.
    run, _ = run_evaluate("a", "--map", "map.yaml", "--out", "out")
    assert "1. at 4.8 10.2: 2 s of trouble in 1 run" in run.out
    assert "Give --map" in run_evaluate("a", "--out", "out")[0].out


def test_replay_findings_are_carried_for_bags_and_saved_results_and_grouped_by_namespace():
    faulty = simulate_drive(30.0, distance_scale=1.08, mount_error=(0.0, 0.0, 0.04))
    record_bag(Path("faulty"), faulty, namespace="/r1", extra=record_amcl(faulty))
    record_bag(Path("healthy"), simulate_drive(3.0), namespace="/r2")
    assert run_probloc("replay", "faulty", "--out", "saved", "--no-report").status == 0
    run, document = run_evaluate("faulty", "saved", "healthy", "--out", "out")
    for row in document["runs"][:2]:
        assert row["odometry_errors"]["distance_scale"] == pytest.approx(1.08, abs=0.02)
        assert row["lidars"]["laser"]["yaw_error"] == pytest.approx(0.04, abs=0.015)
    assert re.search(r"! faulty and 1 more: .*drives 1\.0\d times", run.out), run.out
    assert re.search(r"! faulty and 1 more: .*--mount", run.out), run.out
    assert [total["group"] for total in document["totals"]] == ["r1", "r2", None]
    assert document["totals"][0]["metrics"]["wheel_error"] == pytest.approx(8, abs=2)
    assert sorted(path.name for path in Path("out").glob("*.png")) == ["trouble.png"]


def record_amcl(drive, first_step=0):
    """Return a callback for record_bag that writes the true pose as /amcl_pose, from step `first_step` on."""

    def write_pose(bag, step):
        if (stamp := step.observation.scan.stamp) >= drive.truth.stamps[first_step]:
            bag.write_pose("/amcl_pose", stamp, step.truth, 0.05**2 * np.eye(3))

    return write_pose


def test_mid_shift_bag_starts_from_a_later_amcl_pose_among_identical_rooms():
    drive = simulate_drive(5.0, scenario="twin_rooms", wait=0.0)
    topics = ("scan", "tf", "tf_static", "map", "truth")
    record_bag(Path("with"), drive, topics=topics, extra=record_amcl(drive, first_step=45))
    record_bag(Path("without"), drive, topics=topics)
    assert np.hypot(*(drive.truth.poses[:2, 45] - drive.truth.poses[:2, 0])) > 1
    _, document = run_evaluate("with", "without", "--start-at-amcl")
    started, _, searched = document["runs"]
    assert (started["checks"]["tracked"], started["scores"]["worst"] < 0.1, started["notes"]) == (100, True, [])
    assert (searched["checks"]["tracked"] < 50, "no amcl_pose" in searched["notes"][0]) == (True, True)
