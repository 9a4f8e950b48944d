"""The wheel and constant-velocity models, driven with exact registrations."""

import numpy as np
import pytest

from probloc_ros.geometry.gaussian_mixture import LOG_WEIGHT
from probloc_ros.geometry.pose import Pose
from probloc_ros.odometry.motion_prediction import MeasuredStep, MotionPredictor, commit_motion, predict_motion
from probloc_ros.odometry.parameters import VelocityParameters, WheelParameters
from probloc_ros.odometry.wheel_model import SLIP, WHEEL_MODE_COUNT

PRECISE, IMPRECISE = ((sigma**2, 0.0, 0.0, sigma**2, 0.0, (sigma / 3) ** 2) for sigma in (0.005, 0.2))


class Robot:
    def __init__(self, has_wheels=True):
        self.predictor = MotionPredictor()
        self.predictor.initialize(WheelParameters(), VelocityParameters())
        self.predictor.configure(has_wheels, False)
        self.stamp, self.odometry, self.truth, self.committed = 0.0, Pose(), Pose(), Pose()
        self.move(Pose())

    def move(self, step, reported=None, covariance=PRECISE, mode=0):
        """Take a true `step` in 0.1 s, and return its prediction."""
        self.stamp += 0.1
        self.odometry, self.truth = self.odometry.compose(reported or step), self.truth.compose(step)
        prediction = predict_motion(self.predictor.packed[0], self.stamp, self.odometry[:])
        total = self.committed.between(self.truth)[:]
        measured = MeasuredStep()
        measured.mode, measured.step[:], measured.covariance[:], measured.fault_step[:] = mode, total, covariance, total
        self.update = commit_motion(self.predictor.packed[0], measured.packed[0], self.truth[:], covariance, 0.0, False)
        self.committed = self.truth if self.update.is_committed else self.committed
        return prediction


def drive_with_scale_errors(**options):
    """The true distance is 0.95 of the reported one, and the true turn is 1.1 of it."""
    robot = Robot()
    for index in range(400):
        turn = 0.05 * (index // 20 % 3 - 1)
        robot.move(Pose(0.095, 0.0, 1.1 * turn), Pose(0.1, 0.0, turn), **options)
    return robot.predictor


def test_wheel_mode_priors_sum_to_one_and_slip_ignores_odometry():
    levels = Robot().predictor.build_wheel_modes((0.2, 0.0, 0.1), 0.1)
    assert levels[:, 6].sum() == pytest.approx(1)
    assert levels[:SLIP, :3] == pytest.approx(np.tile((0.2, 0.0, 0.1), (SLIP, 1)))
    assert levels[:SLIP, 3] / levels[0, 3] == pytest.approx([1, 3, 10])
    assert levels[SLIP, :3].tolist() == [0, 0, 0]


def test_wheel_noise_grows_with_distance():
    predictor = Robot().predictor
    sigmas = np.array([predictor.build_wheel_modes((x, 0.0, 0.0), 0.1)[0, 3:6] for x in (0.0, 0.1, 1.0)])
    assert (np.diff(sigmas, axis=0) > 0).all()
    assert sigmas[0].max() < 0.002


def test_scale_errors_are_estimated_from_precise_poses():
    assert drive_with_scale_errors().correct_step((1.0, 0.0, 0.0)) == pytest.approx((0.95, 0, 0), abs=0.003)
    assert drive_with_scale_errors().correct_step((0.0, 0.0, 1.0)) == pytest.approx((0, 0, 1.1), abs=0.003)


@pytest.mark.parametrize("options", [{"covariance": IMPRECISE}, {"mode": SLIP}], ids=["imprecise", "slipping"])
def test_unreliable_poses_do_not_calibrate_wheels(options):
    assert drive_with_scale_errors(**options).correct_step((1.0, 0.0, 1.0)) == (1, 0, 1)


def test_small_steps_accumulate_until_committed():
    robot, is_committed = Robot(), []
    for _ in range(8):
        prediction = robot.move(Pose(0.004))
        is_committed.append(robot.update.is_committed)
    assert is_committed == [False, False, False, True] * 2
    assert prediction.modes[0, 0] == pytest.approx(0.016)
    assert robot.predictor.pose == pytest.approx((0.032, 0, 0))


def test_constant_velocity_predicts_step_without_wheels():
    robot = Robot(has_wheels=False)
    first, *_, last = (robot.move(Pose(0.1, 0.0, 0.02), Pose()) for _ in range(5))
    assert last.modes[0, :3] == pytest.approx((0.1, 0, 0.02), abs=1e-6)
    assert last.modes[0, 3] < 0.02**2 < 0.1**2 < first.modes[0, 3]  # The initial speed is unknown.


def test_unobserved_speed_error_is_correlated_between_steps():
    robot, variances = Robot(has_wheels=False), []
    for _ in range(6):
        robot.move(Pose(0.1), Pose(), IMPRECISE)
        variances.append(robot.update.correlated_variance)
    assert (np.diff(variances) > 0).all()


def test_frozen_odometry_raises_prior_of_constant_velocity_mode():
    robot = Robot()
    *_, nominal = (robot.move(Pose(0.1)) for _ in range(20))
    frozen = robot.move(Pose(0.1), Pose())
    assert (nominal.is_fault_suspected, frozen.is_fault_suspected) == (False, True)
    assert frozen.modes[WHEEL_MODE_COUNT, 0] == pytest.approx(0.1)
    assert frozen.modes[WHEEL_MODE_COUNT, LOG_WEIGHT] > nominal.modes[WHEEL_MODE_COUNT, LOG_WEIGHT] + np.log(100)
