"""One contract for both stores of transforms."""

from math import inf, pi

import pytest

from probloc_ros.geometry.pose import Pose
from probloc_ros.geometry.se3 import to_se2, to_se3
from probloc_ros.geometry.transform_tree import Transform, TransformTree


@pytest.fixture(params=["own", "tf2_ros"])
def store(request):
    if request.param == "own":
        return TransformTree()
    pytest.importorskip("tf2_ros")
    from probloc_ros.ros.transforms import Tf2Transforms

    return Tf2Transforms()


def add_samples(store, stamps):
    store.add(Transform(0.0, "base", "laser", to_se3(Pose(0.2, 0, pi / 2))), static=True)
    for stamp in stamps:
        store.add(Transform(stamp, "odom", "base", to_se3(Pose(stamp - stamps[0], 0, stamp - stamps[0]))))


@pytest.mark.parametrize("start", [0.0, 1.8e9 + 0.123456])
def test_chains_are_interpolated_in_both_directions_and_never_extrapolated(store, start):
    add_samples(store, [start, start + 0.5, start + 1])
    expected = Pose(0.25, 0, 0.25).compose(Pose(0.2, 0, pi / 2))
    assert to_se2(store.lookup("odom", "laser", start + 0.25)) == pytest.approx(expected, abs=1e-6)
    assert to_se2(store.lookup("laser", "odom", start + 0.25)) == pytest.approx(expected.inverse(), abs=1e-6)
    assert to_se2(store.lookup("odom", "base", start)) == pytest.approx(Pose())
    assert store.get_latest_stamp("odom", "laser") == start + 1
    assert to_se2(store.lookup("odom", "base", start + 1)) == pytest.approx(Pose(1, 0, 1), abs=1e-6)
    assert store.lookup("odom", "base", start + 1.01) is store.lookup("odom", "base", start - 0.01) is None


def test_static_frames_are_valid_at_any_stamp_and_unknown_frames_at_none(store):
    add_samples(store, [5.0])
    store.add(Transform(5.0, "island", "hut", to_se3(Pose())))
    assert store.get_latest_stamp("base", "laser") == store.get_latest_stamp("base", "base") == inf
    assert to_se2(store.lookup("base", "base", 7.0)) == Pose()
    for stamp in (0.0, 99.0, inf):
        assert to_se2(store.lookup("base", "laser", stamp)) == pytest.approx(Pose(0.2, 0, pi / 2))
    for frame in ("hut", "nowhere", ""):
        assert (store.get_latest_stamp("base", frame), store.lookup("base", frame, 5.0)) == (-inf, None)


def test_clearing_keeps_the_static_transforms(store):
    add_samples(store, [5.0, 5.5])
    store.clear()
    assert (store.get_latest_stamp("odom", "base"), store.lookup("odom", "base", 5.2)) == (-inf, None)
    assert store.get_latest_stamp("base", "laser") == inf


def test_time_jump_logs_nothing(store, capfd):
    """tf2 complains of each transform that is much older than the newest of its frame."""
    for start in (100.0, 10.0):
        for stamp in (start, start + 0.1, start + 0.2):
            store.add(Transform(stamp + 1, "map", "odom", to_se3(Pose())))
            store.add(Transform(stamp, "base", "wheel", to_se3(Pose())))
        add_samples(store, [start, start + 0.1, start + 0.2])
        store.add(Transform(101.3, "map", "odom", to_se3(Pose())))  # still on its way
        assert store.get_latest_stamp("odom", "laser") == start + 0.2
    store.add(Transform(11.3, "map", "odom", to_se3(Pose())))
    assert capfd.readouterr() == ("", "")


def test_time_jump_resets_only_the_affected_frame(store):
    add_samples(store, [100.0, 100.5])
    assert store.get_latest_stamp("odom", "laser") == 100.5
    for stamp in (100.0, 1.0, 1.1, 1.2):
        store.add(Transform(stamp, "base", "wheel", to_se3(Pose())))
    assert store.get_latest_stamp("odom", "laser") == 100.5
    add_samples(store, [10.0, 10.1, 10.2])
    assert store.get_latest_stamp("odom", "laser") == 10.2
    assert to_se2(store.lookup("odom", "base", 10.05)).x == pytest.approx(0.05)
