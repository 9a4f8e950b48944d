from math import inf, nan, pi

import numpy as np
import pytest

from probloc_ros.geometry.pose import Pose
from probloc_ros.geometry.se3 import to_se3
from probloc_ros.geometry.transform_tree import Transform
from probloc_ros.io.messages import Command
from probloc_ros.localizer.pairing import Pairing
from probloc_ros.models.scan import Mount, Scan
from probloc_ros.settings import Settings

BASE = "base_footprint"


def create_pairing(mount=Pose(0.2), upside_down=False, **settings):
    pairing = Pairing(Settings(**settings))
    pairing.add_transform(Transform(0.0, BASE, "laser", to_se3(mount, upside_down)), static=True)
    return pairing


def create_scan(stamp, duration=0.0, frame="laser"):
    return Scan(stamp, np.full(11, 1 + stamp % 1 / 100), 0.0, 0.1, time_increment=duration / 10, frame=frame)


def add_odometry_transforms(pairing, *stamps, pose=lambda stamp: Pose(stamp, 0, stamp / 10)):
    for stamp in stamps:
        pairing.add_transform(Transform(stamp, "odom", BASE, to_se3(pose(stamp))))


def take_all(pairing, finish=False):
    return list(iter(lambda: pairing.take(finish), None))


def test_odometry_is_interpolated_to_the_stamp_once_it_has_arrived():
    pairing = create_pairing()
    add_odometry_transforms(pairing, 1.0)
    pairing.add_scan(create_scan(1.03))
    assert pairing.take() is None
    add_odometry_transforms(pairing, 1.1)
    (paired,) = take_all(pairing)
    assert paired.observation.odometry == pytest.approx((1.03, 0, 0.103))
    assert (paired.observation.sweep, paired.restarted, pairing.has_scans()) == ((), False, False)


@pytest.mark.parametrize("upside_down", [False, True])
def test_mount_is_projected_to_the_plane(upside_down):
    pairing = create_pairing(Pose(0.3, -0.1, pi / 2), upside_down)
    add_odometry_transforms(pairing, 1.0)
    pairing.add_scan(create_scan(1.0))
    assert pairing.take().observation.mount == pytest.approx(Mount.level(0.3, -0.1, pi / 2, upside_down))


def test_a_scan_waits_for_its_last_ray_and_gets_a_sweep():
    pairing = create_pairing()
    add_odometry_transforms(pairing, 1.0, 1.05)
    pairing.add_scan(create_scan(1.0, 0.1))
    assert pairing.take() is None
    add_odometry_transforms(pairing, 1.15)
    sweep = pairing.take().observation.sweep
    assert [pose.x for pose in sweep] == pytest.approx(np.linspace(1.0, 1.1, len(sweep) + 1)[1:])


def test_rays_may_run_backwards_in_time():
    pairing = create_pairing()
    add_odometry_transforms(pairing, 0.8, 1.0)
    pairing.add_scan(create_scan(1.0, -0.1))
    assert pairing.take().observation.sweep[-1].x == pytest.approx(0.9)


@pytest.mark.parametrize(("duration", "deskew"), [(36.0, True), (nan, True), (0.1, False)])
def test_invalid_or_disabled_sweep_is_omitted(duration, deskew):
    pairing = create_pairing(deskew=deskew)
    add_odometry_transforms(pairing, 1.0)
    pairing.add_scan(create_scan(1.0, duration))
    assert pairing.take().observation.sweep == ()


@pytest.mark.parametrize("after", [Pose(30.0), Pose(yaw=3.0)])
def test_odometry_jump_during_a_scan_disables_its_sweep(after):
    pairing = create_pairing()
    add_odometry_transforms(pairing, 1.0, 1.04, 1.06, 1.12, pose=lambda stamp: after if stamp > 1.05 else Pose())
    pairing.add_scan(create_scan(1.0, 0.1))
    observation = pairing.take().observation
    assert (observation.odometry, observation.sweep) == (Pose(), ())


def test_sweep_includes_the_rotation_of_a_dynamic_mount():
    pairing = Pairing(Settings())
    for stamp in (0.9, 1.2):
        add_odometry_transforms(pairing, stamp, pose=lambda _: Pose())
        pairing.add_transform(Transform(stamp, BASE, "laser", to_se3(Pose(0.5, 0, stamp))))
    pairing.add_scan(create_scan(1.0, 0.1))
    mount, sweep = pairing.take().observation[2:4]
    assert mount == pytest.approx(Mount.level(0.5, 0, 1.0))
    assert sweep[-1].compose(Pose(0.5, 0, 1.0)) == pytest.approx((0.5, 0, 1.1))


def test_the_wait_is_bounded_and_the_reason_names_both_frames():
    pairing = create_pairing()
    for stamp in (5.0, 5.9):
        pairing.add_scan(create_scan(stamp))
    assert pairing.take() is None
    pairing.add_scan(create_scan(6.1))
    (paired,) = take_all(pairing)
    assert paired.observation is None
    assert 'no transform from "odom" to "base_footprint"' in paired.problem
    add_odometry_transforms(pairing, 3.0)
    assert "2.90 s older than the scan" in pairing.take(finish=True).problem


def test_queue_is_bounded_when_all_scans_have_one_stamp():
    pairing = create_pairing()
    for _ in range(1000):
        pairing.add_scan(create_scan(0.0))
        take_all(pairing)
    assert len(pairing.pending_scans) <= 256


def test_scans_just_outside_the_odometry_take_the_nearest():
    pairing = create_pairing()
    add_odometry_transforms(pairing, 1.0, 1.5, 2.0)
    for stamp in (0.5, 0.995, 2.05, 2.5):
        pairing.add_scan(create_scan(stamp))
    found = [paired.observation and paired.observation.odometry.x for paired in take_all(pairing, finish=True)]
    assert found == [None, pytest.approx(1.0, abs=0.01), 2.0, None]


def test_scans_are_returned_in_stamp_order_and_a_missing_mount_delays_no_other_lidar():
    pairing = create_pairing()
    pairing.add_transform(Transform(0.0, BASE, "rear", to_se3(Pose(-0.2, 0, pi))), static=True)
    for stamp, frame in [(1.06, "laser"), (1.01, "loose"), (1.04, "rear")]:
        pairing.add_scan(create_scan(stamp, frame=frame))
    add_odometry_transforms(pairing, 1.0, 1.1)
    assert [(each.scan.frame, each.observation.mount.x) for each in take_all(pairing)] == [
        ("rear", -0.2),
        ("laser", 0.2),
    ]
    assert 'from "base_footprint" to "loose"' in pairing.take(finish=True).problem


def test_time_jumping_back_keeps_static_transforms_and_is_reported_once():
    pairing, results = create_pairing(), []
    for stamp in (100.0, 100.1, 100.2, 100.0 - 50, 50.1, 50.2, 50.3):
        pairing.add_scan(create_scan(stamp))
        add_odometry_transforms(pairing, stamp)
        results += take_all(pairing)
    assert [each.observation.odometry.x for each in results] == [each.scan.stamp for each in results]
    assert [each.restarted for each in results] == [False] * 3 + [True] + [False] * 3


def test_one_future_stamp_does_not_clear_the_odometry_buffer():
    pairing = create_pairing()
    pairing.add_scan(create_scan(2e9))
    add_odometry_transforms(pairing, 1.0, 1.1)
    pairing.add_scan(create_scan(1.1))
    add_odometry_transforms(pairing, 1.2)
    wrong, right = take_all(pairing)
    assert wrong.observation is None
    assert (right.observation.odometry.x, right.restarted) == (1.1, False)


def test_a_scan_slightly_out_of_order_is_no_restart():
    pairing = create_pairing()
    add_odometry_transforms(pairing, 1.0, 2.0)
    for stamp in (1.5, 1.3):
        pairing.add_scan(create_scan(stamp))
        paired = pairing.take()
        assert (paired.observation.odometry.x, paired.restarted) == (pytest.approx(stamp), False)


@pytest.mark.parametrize("rigid", [to_se3(Pose(nan)), to_se3(Pose(inf)), (0.0,) * 7])
def test_invalid_odometry_is_skipped(rigid):
    pairing = create_pairing()
    add_odometry_transforms(pairing, 1.0)
    pairing.add_transform(Transform(1.1, "odom", BASE, rigid))
    add_odometry_transforms(pairing, 1.2)
    pairing.add_scan(create_scan(1.1))
    assert (pairing.take().observation.odometry.x, pairing.invalid_motion_count) == (pytest.approx(1.1), 1)


def test_the_scan_time_offset_moves_the_stamp():
    pairing = create_pairing(scan_time_offset=-4.0)
    add_odometry_transforms(pairing, 1.0)
    pairing.add_scan(create_scan(5.0))
    assert pairing.take().observation.scan.stamp == 1.0


@pytest.mark.parametrize(("child", "expected"), [(BASE, (0, 1)), ("", (0, 1)), ("laser", (0, 0.8)), ("other", (0, 1))])
def test_odometry_messages_are_transformed_from_their_child_frame_to_the_base(child, expected):
    pairing = create_pairing(motion_source="odom")
    for stamp, y in [(1.0, 0), (2.0, 2)]:
        pairing.add_odometry(Transform(stamp, "odom", child, to_se3(Pose(0, y, pi / 2))))
    pairing.add_scan(create_scan(1.5))
    assert pairing.take().observation.odometry[:2] == pytest.approx(expected)


def test_commands_are_integrated_along_an_exact_arc():
    pairing = create_pairing(motion_source="cmd_vel", cmd_vel_timeout=0)
    pairing.add_command(Command(1.0, 2.0, 0.0, 1.0))
    pairing.add_command(Command(1.2, nan, 0.0, 0.0))
    pairing.add_command(Command(1 + pi / 2, 0.0, 1.0, 0.0))
    assert pairing.get_odometry(0.5) == Pose()
    assert pairing.get_odometry(2 + pi / 2) == pytest.approx((1, 2, pi / 2))


def test_a_command_expires():
    pairing = create_pairing(motion_source="cmd_vel")
    pairing.add_command(Command(1.0, 1.0, 0.0, 0.0))
    pairing.add_scan(create_scan(9.0))
    assert pairing.take().observation.odometry == pytest.approx((0.5, 0, 0))
