import struct

import numpy as np
import pytest

pytest.importorskip("rclpy")

from geometry_msgs.msg import PoseArray, PoseWithCovarianceStamped
from nav2_msgs.msg import ParticleCloud
from nav_msgs.msg import Path
from rclpy.serialization import deserialize_message, serialize_message
from sensor_msgs.msg import Imu as ImuMessage
from sensor_msgs.msg import LaserScan
from tf2_msgs.msg import TFMessage

from probloc_ros.geometry.pose import Pose
from probloc_ros.geometry.transform_tree import Transform
from probloc_ros.io.messages import parse_imu, parse_scan, parse_transform
from probloc_ros.models.scan import Scan
from probloc_ros.ros import cdr, messages


def get_pose_values(pose):
    position, turn = pose.position, pose.orientation
    return [position.x, position.y, position.z, turn.x, turn.y, turn.z, turn.w]


@pytest.mark.parametrize("count", [0, 1, 5])
def test_rclpy_deserializes_the_messages_at_every_alignment(count):
    rng = np.random.default_rng(0)
    poses, weights = rng.uniform(-3, 3, (3, count)), rng.random(count)
    expected = [pytest.approx(get_pose_values(messages.build_pose(Pose(*pose)))) for pose in poses.T]
    for frame in ("robot_é/map"[:length] for length in range(12)):
        array = deserialize_message(cdr.serialize_pose_array(12.5, frame, poses), PoseArray)
        cloud = deserialize_message(cdr.serialize_particle_cloud(12.5, frame, poses, weights), ParticleCloud)
        path = deserialize_message(cdr.serialize_path(12.5, frame, poses), Path)
        assert [get_pose_values(pose) for pose in array.poses] == expected
        assert [get_pose_values(particle.pose) for particle in cloud.particles] == expected
        assert [get_pose_values(stamped.pose) for stamped in path.poses] == expected
        assert [particle.weight for particle in cloud.particles] == list(weights)
        assert all(
            message.header == messages.build_header(12.5, frame) for message in (array, cloud, path, *path.poses)
        )


@pytest.mark.parametrize("frame", ["m" * length for length in range(9)])
def test_transform_and_a_pose_read_as_rclpys_own(frame):
    pose, covariance = Pose(1.5, -2.0, 0.7), np.arange(9.0).reshape(3, 3)
    for child in ("odom", "a", "räder/odom"):
        expected = TFMessage(transforms=[messages.build_planar_transform(12.25, frame, child, pose)])
        assert deserialize_message(cdr.serialize_transform(12.25, frame, child, pose), TFMessage) == expected
    read = deserialize_message(
        cdr.serialize_pose_with_covariance(12.25, frame, pose, covariance), PoseWithCovarianceStamped
    )
    assert read == messages.build_pose_with_covariance(12.25, frame, pose, covariance)


@pytest.mark.parametrize("count", [0, 1, 30])
def test_transforms_are_read_as_rclpy_reads_them(count):
    rng = np.random.default_rng(0)
    sent = [Transform(1.7e9 + n / 7, "/räder/odom"[: n % 11], "b" * (n % 9), rng.random(7)) for n in range(count)]
    message = messages.builder.build_tf(*sent)
    assert cdr.parse_transforms(serialize_message(message)) == [parse_transform(each) for each in message.transforms]


def test_transforms_from_a_big_endian_sender_are_read_too():
    message = bytes(4) + struct.pack(">IiII4sI4s4x7d", 1, 3, 500_000_000, 4, b"map", 4, b"odo", *range(7))
    assert cdr.parse_transforms(message) == [Transform(3.5, "map", "odo", tuple(range(7)))]


@pytest.mark.parametrize("rays", [0, 1, 360])
def test_scan_is_read_as_rclpy_reads_it(rays):
    ranges = np.resize([1.5, np.inf, np.nan, -1.0], rays)
    for frame in ("/räder/laser"[:length] for length in range(9)):
        sent = serialize_message(
            messages.build_laser_scan(Scan(1.7e9 + 0.3, ranges, -1.1, 0.01, 0.2, 30.1, 1e-4, frame))
        )
        np.testing.assert_equal(cdr.parse_laser_scan(sent), parse_scan(deserialize_message(sent, LaserScan)))


@pytest.mark.parametrize("frame", ["", "imu", "/imu_link"])
@pytest.mark.parametrize("rate_variance", [0.01, -1.0])
def test_imu_reading_matches_the_deserialized_message(frame, rate_variance):
    message = ImuMessage()
    message.header.frame_id, message.header.stamp.sec, message.header.stamp.nanosec = frame, 7, 250_000_000
    message.angular_velocity.x, message.angular_velocity.z, message.linear_acceleration.z = 0.1, -0.3, 9.8
    message.angular_velocity_covariance[0] = rate_variance
    reading = cdr.parse_imu_reading(serialize_message(message))
    assert reading == parse_imu(message)
    assert reading.has_gyro == (rate_variance > 0)
