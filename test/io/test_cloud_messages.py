from math import inf, nan
from types import SimpleNamespace

import numpy as np
import pytest
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from boxes import make_cloud_message, make_transform
from probloc_ros.errors import InputError
from probloc_ros.geometry.pose import Pose
from probloc_ros.io.bag_reader import Bag
from probloc_ros.io.messages import reading_from
from probloc_ros.models.cloud import MAX_USED_POINTS, Cloud
from probloc_ros.preprocessing.cloud_projection import Flattener

STAMP = 1_700_000_000.25
POINTS = np.random.default_rng(0).uniform(1, 9, (3, 60)).astype(np.float32)
TIMES = np.linspace(0, 0.1, 60)


def make_records(size=16, number="<f4", time_field=None, **offsets):
    """`time_field` is the time field's name, type, offset and values."""
    fields = {name: (number, offset) for name, offset in ({"x": 0, "y": 4, "z": 8} | offsets).items()}
    fields |= {time_field[0]: time_field[1:3]} if time_field else {}
    formats, offsets = zip(*fields.values(), strict=True)
    array = np.zeros(60, {"names": list(fields), "formats": formats, "offsets": offsets, "itemsize": size})
    array["x"], array["y"], array["z"] = POINTS
    if time_field:
        array[time_field[0]] = time_field[3]
    return array


@pytest.mark.parametrize(
    "array",
    [
        make_records(),
        make_records(12),
        make_records(27, x=23, y=1, z=10),
        make_records(24, "<f8", y=8, z=16),
        make_records(number=">f4"),
    ],
)
@pytest.mark.parametrize("rows", [1, 4])
def test_point_layouts_decode_identically(array, rows):
    cloud = reading_from(make_cloud_message(array.reshape(rows, -1), STAMP, "/eye"))
    assert np.array_equal(cloud.points, POINTS)
    assert (cloud.stamp, cloud.frame, cloud.times) == (STAMP, "eye", None)


def test_padded_rows_and_stale_row_step_are_handled():
    plain = make_cloud_message(make_records().reshape(4, -1))
    padded = np.pad(plain.data.reshape(4, -1), ((0, 0), (0, 7)), constant_values=200).ravel()
    for changes in ({"data": padded, "row_step": 15 * 16 + 7}, {"row_step": 0}, {"row_step": 10**6}):
        assert np.array_equal(reading_from(make_cloud_message(make_records().reshape(4, -1), **changes)).points, POINTS)


@pytest.mark.parametrize(
    ("time_field", "start"),
    [
        (("time", "<f4", 18, TIMES), 0),  # Velodyne
        (("time", "<f4", 18, TIMES - 0.1), -0.1),  # Velodyne, stamped at the last packet
        (("t", "<u4", 20, 1e9 * TIMES), 0),  # Ouster
        (("timestamp", "<f8", 18, STAMP + TIMES), 0),  # Hesai
        (("timestamp", "<f8", 18, STAMP + TIMES - 0.1), -0.1),  # RoboSense
        (("timestamp", "<f8", 18, 1e9 * (STAMP + TIMES)), 0),  # Livox
        (("timestamp", "<u8", 16, 1e6 * (STAMP + TIMES)), 0),
        (("time_stamp", "<i4", 16, 1e6 * (TIMES - 0.05)), -0.05),
        (("timestamp", "<f8", 18, 86.4 + TIMES), 0),  # the sensor's own clock
    ],
)
def test_point_times_become_offsets_from_stamp(time_field, start):
    array = make_records(26, time_field=time_field)
    array[[7, 8]] = 0  # Points without a return also have no time.
    array["y"][9], array["z"][10] = nan, inf
    cloud = reading_from(make_cloud_message(array, STAMP))
    assert np.array_equal(cloud.points, np.delete(POINTS, range(7, 11), axis=1))
    assert cloud.times == pytest.approx(np.delete(TIMES + start, range(7, 11)), abs=1e-5)


def test_constant_point_times_are_dropped():
    assert reading_from(make_cloud_message(make_records(20, time_field=("t", "<u4", 16, 0)))).times is None


@pytest.mark.parametrize("shape", [(64, 2048), (16, 1800), (48, 900), (40, 2000), (4, 5016)])
def test_subsampling_covers_all_rings_and_columns(shape):
    array = np.ones(shape, [("x", "f4"), ("y", "f4"), ("z", "f4")])
    array["y"], array["z"] = np.indices(shape)
    for layout in (array, array.T.copy()):
        points = reading_from(make_cloud_message(layout)).points
        assert 0.8 * MAX_USED_POINTS < points.shape[1] <= MAX_USED_POINTS
        assert len(set(points[1])) == shape[0]
        assert np.diff(np.unique(points[2])).max() <= (1 if shape[0] > 16 else 2)  # between the columns
        complete = Cloud(0.0, np.array([layout[name].ravel() for name in "xyz"]))
        assert np.array_equal(complete.thinned().points, points)


@pytest.mark.parametrize(
    ("cloud", "message"),
    [
        (make_cloud_message(make_records()[["x", "y"]]), 'no field "z". It has: x, y'),
        (make_cloud_message(make_records(number="<i2")), '"x" has datatype 3'),
        (make_cloud_message(make_records(), point_step=10), '"z" at byte 8 does not fit its point_step of 10'),
        (make_cloud_message(make_records(), width=61), "61 x 1 points of 16 bytes contains only 960 bytes"),
        (make_cloud_message(make_records(), width=2**31, height=2**31), "more than the limit of 5,000,000"),
    ],
)
def test_malformed_cloud_error_names_the_cause(cloud, message):
    with pytest.raises(InputError, match=message):
        reading_from(cloud)


def test_multi_echo_scan_uses_farthest_echo():
    rays = [SimpleNamespace(echoes=echoes) for echoes in ([0.4, 5.0], [3.0, inf], [], [nan, 2.0])]
    numbers = {"angle_min": 0, "angle_increment": 0.1, "range_min": 0, "range_max": 30, "time_increment": 0}
    scan = reading_from(SimpleNamespace(header=make_cloud_message(make_records()).header, ranges=rays, **numbers))
    assert scan.ranges == pytest.approx([5, 3, nan, 2], nan_ok=True)


@pytest.mark.parametrize("frame", ["livox_frame", "lvx", "livox"])
@pytest.mark.parametrize("is_ros1", [False, True])
def test_livox_custom_message_is_decoded(tmp_path, is_ros1, frame):
    store, package = get_typestore(Stores.ROS1_NOETIC if is_ros1 else Stores.ROS2_HUMBLE), "livox_ros_driver2/msg"
    point = "uint32 offset_time\nfloat32 x\nfloat32 y\nfloat32 z\nuint8 reflectivity\nuint8 tag\nuint8 line"
    complete = (
        "std_msgs/Header header\nuint64 timebase\nuint32 point_num\nuint8 lidar_id\nuint8[3] rsvd\nCustomPoint[] points"
    )
    message_type, types = f"{package}/CustomMsg", store.types
    store.register(get_types_from_msg(point, f"{package}/CustomPoint") | get_types_from_msg(complete, message_type))
    header = types["std_msgs/msg/Header"](*[7] * is_ros1, types["builtin_interfaces/msg/Time"](12, 500_000_000), frame)
    points = [types[f"{package}/CustomPoint"](int(1e9 * t), *p, 1, 2, 3) for t, p in zip(TIMES, POINTS.T, strict=True)]
    content = types[message_type](header, 12_500_000_000, 60, 0, np.zeros(3, np.uint8), points)
    path = tmp_path / ("run.bag" if is_ros1 else "run")
    with rosbag1.Writer(path) if is_ros1 else rosbag2.Writer(path, version=8) as writer:
        data = (store.serialize_ros1 if is_ros1 else store.serialize_cdr)(content, message_type)
        writer.write(writer.add_connection("/livox/lidar", message_type, typestore=store), 10**10, data)
    with Bag(path) as bag:
        (cloud,) = [reading_from(each) for _, _, each in bag.read_messages(["/livox/lidar"])]
    assert (cloud.stamp, cloud.frame) == (12.5, frame)
    assert np.array_equal(cloud.points, POINTS)
    assert cloud.times == pytest.approx(TIMES, abs=1e-6)


def test_real_clouds_are_decoded_and_projected(shared):
    with Bag(shared / "data/clouds/ouster_os1_64.mcap") as bag:
        _, _, ouster = next(bag.read_messages(["/os1_cloud_node/points"]))
    data = (shared / "data/clouds/hesai_message.cdr").read_bytes()
    hesai = get_typestore(Stores.ROS2_HUMBLE).deserialize_cdr(data, "sensor_msgs/msg/PointCloud2")
    for real, sweep_duration in [(ouster, 0.1), (hesai, 0.05)]:
        cloud = reading_from(real)
        assert cloud.get_time_span() == pytest.approx((0, sweep_duration), abs=0.005)
        flattener = Flattener()
        flattener.observation(
            cloud._replace(stamp=cloud.stamp - 2), Pose(), make_transform()
        )  # Near surfaces need a history.
        assert np.isfinite(flattener.observation(cloud, Pose(), make_transform()).scan.ranges).mean() > 0.5


@pytest.mark.parametrize(("datatype", "count"), [(6, 2), (5, 2), (2, 8)])
@pytest.mark.parametrize("stamp", [STAMP, 4.25])  # At 4.295 s the low 32 bits overflow.
def test_64_bit_time_declared_as_integer_array_is_read_whole(datatype, count, stamp):
    nanoseconds = round(stamp * 100) * 10**7 + np.rint(1e9 * TIMES).astype(np.int64)
    message = make_cloud_message(make_records(20, time_field=("timestamp", "<u8", 12, nanoseconds)), stamp)
    message.fields[-1].datatype, message.fields[-1].count = datatype, count
    assert reading_from(message).times == pytest.approx(TIMES, abs=1e-5)


def test_time_field_with_several_floats_is_ignored():
    message = make_cloud_message(make_records(20, time_field=("time", "<f4", 12, TIMES)))
    message.fields[-1].count = 2
    assert reading_from(message).times is None
