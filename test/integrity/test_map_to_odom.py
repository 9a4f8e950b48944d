import numpy as np
import pytest

from probloc_ros.geometry.pose import Pose
from probloc_ros.integrity.estimate import Estimate, Hypothesis
from probloc_ros.integrity.map_to_odom import MapToOdomCorrection, Relocalization

START, DISTANT, ODOMETRY = Pose(1, 2, 0.5), Pose(9, 2, 0.5), Pose(-3, 4, 2)
SMALL_STEP = Pose(0.1, 0, 0.02)


def build_estimate(pose, state, *remedies):
    return Estimate(7.0, pose, np.eye(3), state, remedies=remedies)


def create_tracking_correction(**options):
    map_to_odom = MapToOdomCorrection(**options)
    assert (
        map_to_odom.update(build_estimate(START, "tracking", "relocate"), ODOMETRY) is None
    )  # The first pose is no jump.
    return map_to_odom


@pytest.mark.parametrize("state", ["ambiguous", "lost"])
def test_there_is_no_transform_until_a_pose_is_given_or_confirmed(state):
    map_to_odom = MapToOdomCorrection()
    map_to_odom.update(build_estimate(START, state, "relocate"), ODOMETRY)
    map_to_odom.update(build_estimate(START, state), ODOMETRY)
    assert map_to_odom.correction is None
    map_to_odom.set_pose(START, ODOMETRY)
    rough = START.compose(Pose(0.8, 0, 0.4))  # A click in RViz may be this far off.
    assert map_to_odom.update(build_estimate(rough, state, "relocate"), ODOMETRY) is None
    assert map_to_odom.correction.compose(ODOMETRY) == pytest.approx(rough)


@pytest.mark.parametrize("state", ["ambiguous", "lost"])
def test_unconfirmed_hypothesis_is_corrected_but_never_jumped_to(state):
    map_to_odom, corrected = create_tracking_correction(), START.compose(SMALL_STEP)
    map_to_odom.update(build_estimate(corrected, state), ODOMETRY)
    assert map_to_odom.pose == pytest.approx(corrected)
    for remedies in (["relocate"], []):
        assert map_to_odom.update(build_estimate(DISTANT, state, *remedies), ODOMETRY) is None
        assert map_to_odom.pose == pytest.approx(corrected)
    map_to_odom.update(
        build_estimate(DISTANT, state), ODOMETRY, lambda: [Hypothesis(DISTANT, 0.6), Hypothesis(START, 0.4)]
    )
    assert map_to_odom.pose == pytest.approx(START)
    assert map_to_odom.update(build_estimate(corrected, "tracking", "relocate"), ODOMETRY) is None  # It never left.
    assert map_to_odom.pose == pytest.approx(corrected)


def test_large_step_of_a_lost_estimate_is_not_followed():
    map_to_odom = create_tracking_correction()
    map_to_odom.update(build_estimate(START, "lost"), Pose())  # The odometry was reset.
    map_to_odom.update(build_estimate(START.compose(Pose(0.9)), "lost"), Pose())
    assert map_to_odom.pose == pytest.approx(START)


def test_confirmed_hypothesis_is_jumped_to_once():
    map_to_odom = create_tracking_correction()
    map_to_odom.update(build_estimate(DISTANT, "ambiguous", "relocate"), ODOMETRY)
    assert map_to_odom.update(build_estimate(DISTANT, "tracking"), ODOMETRY) is None
    assert map_to_odom.update(build_estimate(DISTANT, "tracking"), ODOMETRY) == Relocalization(
        7.0, pytest.approx(START), DISTANT
    )
    assert map_to_odom.update(build_estimate(DISTANT, "tracking"), ODOMETRY) is None
    assert map_to_odom.pose == pytest.approx(DISTANT)


def test_one_scan_that_fits_elsewhere_moves_nothing():
    map_to_odom = create_tracking_correction()
    for pose in (DISTANT, START, DISTANT, Pose(5, 5)):
        assert map_to_odom.update(build_estimate(pose, "tracking", "relocate"), ODOMETRY) is None
        assert map_to_odom.pose == pytest.approx(START)


def test_reset_of_the_odometry_is_no_jump():
    map_to_odom = create_tracking_correction(wait_for_operator=True)
    assert map_to_odom.update(build_estimate(START, "tracking"), Pose()) is None
    assert map_to_odom.correction == pytest.approx(START)


def test_accepted_candidate_is_at_its_latest_pose():
    map_to_odom = create_tracking_correction(wait_for_operator=True)
    assert map_to_odom.accept_candidate() is None
    map_to_odom.update(build_estimate(DISTANT, "tracking", "relocate"), ODOMETRY)
    map_to_odom.update(build_estimate(DISTANT, "tracking"), ODOMETRY)
    map_to_odom.update(build_estimate(DISTANT, "ambiguous"), ODOMETRY)
    assert map_to_odom.accept_candidate() is None  # It is no longer confirmed.
    map_to_odom.update(build_estimate(DISTANT, "tracking"), ODOMETRY)
    assert (
        map_to_odom.update(build_estimate(DISTANT.compose(SMALL_STEP), "tracking"), ODOMETRY.compose(SMALL_STEP))
        is None
    )
    assert map_to_odom.pose == pytest.approx(START.compose(SMALL_STEP))
    assert map_to_odom.accept_candidate().end == DISTANT.compose(SMALL_STEP)
    assert map_to_odom.pose == pytest.approx(DISTANT.compose(SMALL_STEP))
    assert map_to_odom.candidate is None
