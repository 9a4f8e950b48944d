from dataclasses import replace

import numpy as np
import pytest

from probloc_ros.errors import InputError
from probloc_ros.geometry.pose import Pose, wrap
from probloc_ros.io.results import read_poses_csv
from probloc_ros.io.trajectories import Trajectory, read_tum, write_tum
from probloc_ros.report.metrics import compute_scores

STAMPS = 1700000000 + np.arange(1000) / 10


def build_circle(stamps=STAMPS):
    angle = (stamps - STAMPS[0]) / 10
    return Trajectory(stamps, np.array([5 * np.cos(angle), 5 * np.sin(angle), wrap(angle + np.pi / 2)]))


def build_noisy_circle(sigma=0.05):
    poses = build_circle().poses + np.random.default_rng(0).normal(0, sigma, (3, len(STAMPS)))
    return Trajectory(STAMPS, poses)


@pytest.mark.parametrize("align", ["none", "rigid"])
def test_errors_agree_with_evo(tmp_path, monkeypatch, align):
    monkeypatch.setenv("HOME", str(tmp_path))  # evo writes its settings there on import.
    pytest.importorskip("evo")
    from evo.core import metrics, sync
    from evo.tools.file_interface import read_tum_trajectory_file

    offset = Pose(0.1, -0.2, 0.03)
    write_tum(
        tmp_path / "run.tum",
        STAMPS,
        np.vstack(
            [offset.transform_points(build_noisy_circle().poses[:2]), build_noisy_circle().poses[2] + offset.yaw]
        ),
    )
    write_tum(tmp_path / "truth.tum", STAMPS[::7], build_circle().poses[:, ::7])
    scores = compute_scores(read_tum(tmp_path / "run.tum"), read_tum(tmp_path / "truth.tum"), align=align)
    truth, run = sync.associate_trajectories(
        *(read_tum_trajectory_file(tmp_path / f"{n}.tum") for n in ("truth", "run"))
    )
    if align == "rigid":
        run.align(truth)
    position, heading = map(
        metrics.APE, (metrics.PoseRelation.translation_part, metrics.PoseRelation.rotation_angle_deg)
    )
    for metric in (position, heading):
        metric.process_data((truth, run))
    expected = [position.get_all_statistics()[name] for name in ("rmse", "median", "max")]
    assert [scores.rmse, scores.median, scores.worst] == pytest.approx(expected, rel=1e-6)
    assert scores.heading == pytest.approx(heading.get_all_statistics()["rmse"], rel=1e-6)


def test_scaled_truth_is_aligned():
    truth = build_circle()
    shrunk = np.vstack([Pose(15, 15, 1).transform_points(0.9 * truth.poses[:2]), truth.poses[2] + 1])
    scores = compute_scores(truth, replace(truth, poses=shrunk), align="scaled")
    assert (scores.rmse, scores.heading) == pytest.approx((0, 0), abs=1e-9)


@pytest.mark.parametrize("step", [0.02, 0.73])
def test_the_denser_trajectory_is_interpolated(step):
    truth = build_circle(STAMPS[0] + np.arange(0.013, 99, step))
    scores = compute_scores(build_circle(), truth)
    assert scores.compared == pytest.approx(min(990, len(truth.stamps)), abs=1)
    assert (scores.worst < 1e-4, scores.heading < 1e-3) == (True, True)


def test_lost_time_and_recovery():
    poses = build_circle().poses
    poses[:, :50] = np.nan  # 5 s without a pose
    poses[0, 500:540] += 3  # 4 s with a wrong position, 0.5 s correct, then 3 s with a wrong heading
    poses[2, 545:575] += 1
    run = Trajectory(STAMPS, poses, tracking=np.arange(1000) >= 520)
    scores = compute_scores(run, build_circle())
    assert (scores.lost, scores.misled, scores.recovery) == pytest.approx((12, 5, 7.5), abs=1e-3)
    assert compute_scores(run, build_circle(), skip=60).lost == 0
    poses[1, -1] += 1
    assert compute_scores(run, build_circle()).recovery is None


def test_pose_is_weighted_by_time_until_the_next():
    silent_at_rest = build_circle(STAMPS[[0, 1, 2, 92, 93, 94, 95, 96, 97, 98, 99]])
    silent_at_rest.poses[0, 2] += 1
    assert compute_scores(silent_at_rest, build_circle()).lost == pytest.approx(90, abs=0.01)


@pytest.mark.parametrize(("reported_sigma", "coverage"), [(0.05, 95), (0.025, 52.7)])
def test_coverage(reported_sigma, coverage):
    covariances = np.tile([[reported_sigma**2], [0], [reported_sigma**2]], len(STAMPS))
    assert compute_scores(
        replace(build_noisy_circle(), covariances=covariances), build_circle()
    ).coverage == pytest.approx(coverage, abs=3)


def test_run_without_poses_is_lost_and_disjoint_stamps_are_rejected():
    scores = compute_scores(Trajectory(STAMPS, np.full((3, 1000), np.nan)), build_circle())
    assert (scores.rmse, scores.lost, scores.recovery) == (None, 100, None)
    with pytest.raises(InputError, match="nothing to compare"):
        compute_scores(build_circle(), build_circle(STAMPS - 5000))


def test_tum_reader_accepts_bom_crlf_commas_and_tabs(tmp_path):
    (path := tmp_path / "truth.txt").write_bytes(
        b"\xef\xbb\xbf# caf\xe9\r\n2,1,2,0,0,0,1,0\r\n\r\n1e0\t3 4 0 0 0 0 1 \r\n"
    )
    assert read_tum(path).poses == pytest.approx(np.array([[3, 1], [4, 2], [0, np.pi]]))
    path.write_text("1 0 0 0 0 0 0 1\n2 0 0 0.5\n")
    with pytest.raises(InputError, match=r'line 2: "2 0 0 0.5" is not'):
        read_tum(path)


def test_poses_csv_is_read_by_column_name(tmp_path):
    header = "\ufeffState, Stamp, x, y, yaw, cov_xx, cov_xy, cov_yy\r\n"
    (path := tmp_path / "poses.csv").write_text(header + "lost,1,,,,,,\r\n  \r\ntracking, 2,3,4,0.5,1,0,1\r\n", "utf-8")
    table = read_poses_csv(path)
    assert (table.stamps.tolist(), table.tracking.tolist()) == ([1, 2], [False, True])
    assert pytest.approx(np.array([[np.nan] * 3, [3, 4, 0.5]]), nan_ok=True) == table.poses.T
    for text, message in [
        (header.replace("Stamp", "Time"), 'no column "stamp"'),
        (header + "lost,nan,,,,,,", "line 2"),
    ]:
        path.write_text(text, "utf-8")
        with pytest.raises(InputError, match=message):
            read_poses_csv(path)
