import pytest

from probloc_ros.calibration.odometry_buffer import (
    append_odometry,
    create_odometry_buffer,
    get_samples,
    interpolate_odometry,
)
from probloc_ros.geometry.pose import wrap


def fill_buffer(count):
    """Return a buffer of 10 Hz samples at 1 m/s and 2 rad/s."""
    buffer = create_odometry_buffer()
    for index in range(count):
        append_odometry(buffer, index / 10, (index / 10, 0.0, wrap(index / 5)))
    return buffer


@pytest.mark.parametrize(("time", "expected"), [(-1.0, 0.0), (1.57, 1.57), (2.0, 2.0), (9.0, 2.2)])
def test_pose_is_interpolated_unwrapped_and_extrapolated_for_a_limited_time(time, expected):
    assert interpolate_odometry(fill_buffer(20), time) == pytest.approx((expected, 0.0, 2 * expected))


def test_oldest_samples_are_overwritten():
    buffer = fill_buffer(5000)
    assert get_samples(buffer)[[0, -1], 0] == pytest.approx([295.2, 499.9])
    assert interpolate_odometry(buffer, 409.55)[0] == pytest.approx(409.55)


def test_earlier_sample_replaces_the_later_ones():
    buffer = fill_buffer(20)
    append_odometry(buffer, 0.15, (7.0, 0.0, 0.3))
    assert get_samples(buffer)[:, 1] == pytest.approx([0.0, 0.1, 7.0])
