"""The inliers' sigma after an initial pose."""

from probloc_ros.geometry.pose import Pose
from probloc_ros.registration.likelihood_field import LikelihoodFieldModel
from synthetic_scans import build_beams, cast_ranges, get_map

POSE = Pose(3.0, 2.5, 0.3)


def reset_sigma(map_name, pose):
    sensor = LikelihoodFieldModel(get_map(map_name).field, 0.04)
    sensor.reset_sigma(build_beams(cast_ranges("room", POSE, 0.1)), pose[:])
    return sensor.sigma


def test_noisy_scan_at_correct_pose_widens_sigma():
    assert reset_sigma("room", POSE) > 0.05


def test_scan_that_contradicts_the_pose_leaves_sigma():
    assert reset_sigma("corridor", Pose(30.0, 1.0)) == 0.04
