from math import inf, pi

import numpy as np
import pytest
from scipy.spatial.transform import Rotation, Slerp

from probloc_ros.geometry.pose import Pose
from probloc_ros.geometry.se3 import IDENTITY, interpolate, to_se2, to_se3
from probloc_ros.geometry.transform_buffer import TransformBuffer
from probloc_ros.geometry.transform_tree import Transform, TransformTree


def sample_rigid(rng):
    return (*rng.uniform(-0.1, 0.1, 3).tolist(), *Rotation.from_rotvec(rng.normal(size=3)).as_quat().tolist())


def to_homogeneous(rigid):
    return np.block([[Rotation.from_quat(rigid[3:]).as_matrix(), np.array(rigid[:3])[:, None]], [np.zeros(3), 1]])


def translate_x(x):
    return to_se3(Pose(x))


def test_lookups_up_and_down_a_mixed_tree_agree_with_matrices():
    rng, tree, in_root = np.random.default_rng(0), TransformTree(), {"a": np.eye(4)}
    for index, (parent, child) in enumerate(["ab", "bc", "cd", "de", "bf", "fg", "gh"]):
        rigid = sample_rigid(rng)
        tree.add(Transform(5.0, parent, child, rigid), static=index % 3 != 0)
        in_root[child] = in_root[parent] @ to_homogeneous(rigid)
    for target in in_root:
        for source in in_root:
            expected = np.linalg.inv(in_root[target]) @ in_root[source]
            assert to_homogeneous(tree.lookup(target, source, 5.0)) == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("seed", range(5))
def test_interpolation_is_slerp(seed):
    rng = np.random.default_rng(seed)
    start, end = sample_rigid(rng), sample_rigid(rng)
    expected = Slerp([0, 1], Rotation.from_quat([start[3:], end[3:]]))(0.3).as_matrix()
    assert to_homogeneous(interpolate(start, end, 0.3))[:3, :3] == pytest.approx(expected)


def test_interpolation_turns_the_short_way_across_pi():
    halfway = to_se2(interpolate(to_se3(Pose(0, 0, 3.0)), to_se3(Pose(1, 2, -3.0)), 0.5))
    assert (halfway.x, halfway.y, abs(halfway.yaw)) == pytest.approx((0.5, 1, pi))


def test_latest_stamp_and_clear_distinguish_static_dynamic_and_unconnected():
    tree = TransformTree()
    assert (tree.get_latest_stamp("odom", "laser"), tree.lookup("odom", "laser", 1.0)) == (-inf, None)
    tree.add(Transform(0.0, "base", "laser", translate_x(1)), static=True)
    tree.add(Transform(1.0, "odom", "base", translate_x(2)))
    assert (tree.get_latest_stamp("odom", "laser"), tree.get_latest_stamp("base", "laser")) == (1.0, inf)
    assert [tree.lookup("odom", "laser", stamp) for stamp in (0.9, 1.0, 1.1)] == [None, translate_x(3), None]
    tree.clear()
    assert (tree.get_latest_stamp("odom", "laser"), tree.lookup("base", "laser", 7.0)) == (-inf, translate_x(1))


def test_static_transform_can_be_replaced_and_given_another_parent():
    tree = TransformTree()
    tree.add(Transform(0.0, "base", "mast", translate_x(10)), static=True)
    for parent, x, expected in [("base", 1, 1), ("base", 2, 2), ("mast", 3, 13)]:
        tree.add(Transform(0.0, parent, "laser", translate_x(x)), static=True)
        assert tree.lookup("base", "laser", 0.0) == translate_x(expected)


@pytest.mark.parametrize("static", [False, True])
def test_lookups_continue_after_a_dynamic_frame_is_reparented(static):
    tree = TransformTree()
    for tick in range(40):
        parent = "footprint" if 10 <= tick < 30 else "odom"
        tree.add(Transform(tick / 10, "odom", "footprint", translate_x(1)))
        if parent == "odom":
            tree.add(Transform(tick / 10, "odom", "base", translate_x(5)))
        else:
            tree.add(Transform(tick / 10, "footprint", "base", translate_x(2)), static)
        if tick % 10 > 5:
            assert tree.lookup("odom", "base", tick / 10) == translate_x(5 if parent == "odom" else 3)


def test_second_live_parent_does_not_supersede_the_first():
    tree = TransformTree()
    for tick in range(30):
        tree.add(Transform(tick / 10, "odom", "base", translate_x(1)))
        tree.add(Transform(tick / 10 + 5, "mocap", "base", translate_x(9)))
        tree.add(Transform(tick / 10, "mocap", "odom", translate_x(3)))
        assert tree.lookup("odom", "base", tick / 10) == translate_x(1)


def test_loop_of_frames_is_harmless():
    tree = TransformTree()
    for parent, child in ["ab", "bc", "ca", "aa"]:
        tree.add(Transform(0.0, parent, child, IDENTITY))
    assert (tree.lookup("a", "c", 0.0), tree.lookup("a", "z", 0.0)) == (IDENTITY, None)


def build_buffer(*samples):
    buffer = TransformBuffer()
    for stamp, x in samples:
        buffer.add(stamp, translate_x(x))
    return buffer


def test_samples_may_come_out_of_order():
    assert build_buffer((0.0, 0), (0.2, 0), (0.1, 1), (0.1, 9)).interpolate(0.15)[0] == pytest.approx(0.5)


def test_jump_is_not_interpolated():
    buffer = build_buffer((0.0, 30), (0.1, 0))
    assert (buffer.interpolate(0.04)[0], buffer.interpolate(0.06)[0]) == (30, 0)


def test_one_outlier_stamp_is_discarded():
    normal = [(100 + 0.1 * i, 0.1 * i) for i in range(8)]
    for outlier in (0.0, 1e9):
        buffer = build_buffer(*normal[:4], (outlier, 50), *normal[4:])
        assert (buffer.latest_stamp, buffer.interpolate(100.55)[0]) == pytest.approx((100.7, 0.55))


def test_old_samples_are_dropped():
    buffer = build_buffer(*((0.01 * i, 0) for i in range(10_000)))
    assert (buffer.interpolate(1.0), buffer.interpolate(90.0)) == (None, translate_x(0))
