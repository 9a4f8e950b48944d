"""Clouds and tilted scans, from the pairing's input to the points that the filter gets."""

from math import pi

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from boxes import (
    GROUND,
    ROOM,
    WALLS,
    cast_cloud,
    compute_box_distances,
    make_camera_directions,
    make_ring_directions,
    make_room_grid,
    make_transform,
)
from probloc_ros.geometry.pose import Pose
from probloc_ros.geometry.se3 import compose, to_se2, to_se3
from probloc_ros.geometry.transform_tree import Transform
from probloc_ros.localizer.localizer import Localizer
from probloc_ros.localizer.pairing import Pairing
from probloc_ros.models.beams import compute_endpoints
from probloc_ros.models.cloud import Cloud
from probloc_ros.models.scan import Scan
from probloc_ros.settings import Settings

LIDAR = make_transform(0.2, 0, 0.7)
BASE_POSE = make_transform(0.5, 0.3, yaw=0.4)


def create_pairing(mount, **settings):
    pairing = Pairing(Settings(base_frame_id="base", **settings))
    pairing.add_transform(Transform(0.0, "base", "lidar", mount), static=True)
    return pairing


def observe_reading(pairing, reading, base=BASE_POSE):
    pairing.add_transform(Transform(reading.stamp, "odom", "base", base))
    pairing.add_scan(reading)
    return pairing.take().observation


def get_endpoints(observation):
    """Return the scan's endpoints in the room's frame; the odometry is exact."""
    points = observation.odometry.transform_points(compute_endpoints(observation))
    return points[:, np.isfinite(points[0])]


def observe_room(mount=LIDAR, rays=None, boxes=ROOM, base=BASE_POSE, reported=None):
    cloud = Cloud(1.0, cast_cloud(make_ring_directions() if rays is None else rays, compose(base, mount), boxes))
    return observe_reading(create_pairing(mount), cloud, reported or base)


def cast_scan(stamp, sensor, boxes=ROOM):
    ranges = np.linalg.norm(cast_cloud(make_ring_directions(1, 360, 0.0)[::-1], sensor, boxes, 0.003), axis=0)
    return Scan(stamp, ranges, pi / 180, pi / 180, frame="lidar")


@pytest.mark.parametrize(
    ("mount", "rays", "min_count"),
    [
        (LIDAR, make_ring_directions(), 550),
        (make_transform(0, 0, 1.5, roll=pi, yaw=1), make_ring_directions(64, 500, 0.78), 450),
        (make_transform(0, 0, 1.2, pitch=0.5), make_ring_directions(32, 700, 0.5), 550),
        (make_transform(0.3, 0, 0.6, roll=-1.75, yaw=-pi / 2), make_camera_directions(), 140),
        (LIDAR, make_ring_directions(1, 900, 0.0), 700),  # a 2D lidar that publishes clouds
    ],
)
def test_projection_keeps_only_walls_for_any_sensor_and_mount(mount, rays, min_count):
    errors = compute_box_distances(get_endpoints(observe_room(mount, rays)))
    assert len(errors) > min_count
    assert np.median(errors) < 0.01
    assert np.quantile(errors, 0.99) < 0.06


@pytest.mark.parametrize("height", [0.0, 0.7, 1.4])
def test_base_frame_may_be_above_the_floor(height):
    observation = observe_room(
        make_transform(z=0.7 - height), make_ring_directions(32, 600, 0.7), base=make_transform(z=height)
    )
    assert np.quantile(compute_box_distances(get_endpoints(observation)), 0.99) < 0.06


@pytest.mark.parametrize("is_reported", [True, False])
@pytest.mark.parametrize(("roll", "pitch"), [(0.02, -0.03), (0.0, 0.14)])
def test_body_tilt_is_corrected(roll, pitch, is_reported):
    base = make_transform(0.5, 0.3, 0, roll, pitch, 0.4)
    errors = compute_box_distances(get_endpoints(observe_room(base=base, reported=base if is_reported else BASE_POSE)))
    assert np.median(errors) < 0.008
    assert np.quantile(errors, 0.99) < 0.06


def test_sloping_ground_is_rejected():
    hill = Rotation.from_euler("y", 0.15)
    sensor = (0.0, 0.0, 1.0, *hill.as_quat())
    cloud = Cloud(1.0, cast_cloud(make_ring_directions(64, 300, 0.7), sensor, [GROUND]))
    assert not get_endpoints(observe_reading(create_pairing(make_transform(z=1.0)), cloud)).size


@pytest.mark.parametrize("speed", [0.0, 0.6])
def test_walls_are_seen_over_crowd_and_only_static_people_are_kept(speed):
    pairing = create_pairing(make_transform(z=1.3))
    for stamp in (-1.0, 0.0, 0.5, 1.0):
        radius = 1.5 + speed * (1 - stamp)
        positions = [(radius * np.cos(angle), radius * np.sin(angle)) for angle in np.arange(24) * pi / 12]
        crowd = [(x - 0.25, y - 0.25, 0, x + 0.25, y + 0.25, 1.55) for x, y in positions]
        base = make_transform(0.2 * stamp, 0, yaw=stamp)
        cloud = Cloud(
            stamp, cast_cloud(make_ring_directions(48, 400, 0.7), compose(base, make_transform(z=1.3)), ROOM + crowd)
        )
        observation = observe_reading(pairing, cloud, base)
    assert (compute_box_distances(get_endpoints(observation)) < 0.06).sum() > 200
    on_crowd = (compute_box_distances(get_endpoints(observation), crowd) < 0.06).sum()
    assert on_crowd < 10 if speed else on_crowd > 80
    assert observation.scan.overhead[observation.scan.ranges > 2.8].mean() > 0.95
    assert observe_room().scan.overhead.mean() < 0.01


def test_camera_turning_to_near_wall_keeps_it():
    mount = make_transform(0.1, 0, 0.6, roll=-pi / 2, yaw=-pi / 2)
    pairing = create_pairing(mount)
    for stamp in (-1.0, 0.0, 0.5, 1.0):
        base = make_transform(5.3, -1, yaw=pi * (stamp < 1))
        observation = observe_reading(
            pairing, Cloud(stamp, cast_cloud(make_camera_directions(), compose(base, mount))), base
        )
    assert (compute_box_distances(get_endpoints(observation)) < 0.03).sum() > 140


def test_camera_starting_near_wall_keeps_it():
    observation = observe_room(
        make_transform(0.1, 0, 0.6, roll=-pi / 2, yaw=-pi / 2), make_camera_directions(), base=make_transform(5.3, -1)
    )
    assert (compute_box_distances(get_endpoints(observation)) < 0.03).sum() > 140


def test_near_surfaces_are_admitted_gradually_at_start():
    pairing, points = (
        create_pairing(LIDAR),
        cast_cloud(make_ring_directions(), compose(make_transform(5.2, -2.4), LIDAR)),
    )
    counts = [(observe_reading(pairing, Cloud(tick / 10, points)).scan.ranges < 1).sum() for tick in range(22)]
    assert counts[-1] > 250
    assert max(np.diff(counts)) < 80


def test_table_top_is_rejected():
    table = (1.5, -1, 0.72, 3, 1, 0.75)
    assert (
        np.quantile(
            compute_box_distances(
                get_endpoints(observe_room(make_transform(z=1.4), make_ring_directions(32, 600, 0.5), [*ROOM, table]))
            ),
            0.9,
        )
        < 0.03
    )


def get_driving_pose(seconds):
    """Return the base's pose when driving at 1.5 m/s and 2 rad/s."""
    return to_se3(Pose(0.75 * np.sin(2 * seconds), 0.75 * (1 - np.cos(2 * seconds)), 2 * seconds))


@pytest.mark.parametrize(("source", "start"), [("tf", 0.0), ("tf", -0.1), ("lidar", 0.0)])
def test_cloud_is_deskewed(source, start):
    times = np.repeat(np.arange(600) / 6000, 16) + start
    sensor = np.repeat([compose(get_driving_pose(time), LIDAR) for time in times[::16]], 16, axis=0)
    cloud, errors = Cloud(5.0, cast_cloud(make_ring_directions(), sensor), times), []
    for deskew in (True, False):
        pairing = create_pairing(LIDAR, deskew=deskew, motion_source=source)
        for tick in range(-20, 4):
            pairing.add_transform(Transform(5 + tick / 20, "odom", "base", get_driving_pose(tick / 20)))
            if tick < 0:
                pairing.add_estimated_odometry(5 + tick / 20, to_se2(get_driving_pose(tick / 20)))
        pairing.add_scan(cloud)
        errors.append(np.quantile(compute_box_distances(get_endpoints(pairing.take().observation)), 0.9))
    assert errors[0] < 0.03
    assert errors[1] > 0.2


def test_cloud_in_odometry_frame_is_rejected():
    pairing = create_pairing(LIDAR)
    pairing.add_transform(Transform(0.0, "odom", "base", make_transform(x=30.0)))
    pairing.add_scan(Cloud(0.0, cast_cloud(make_ring_directions(16, 300), LIDAR), frame="odom"))
    paired = pairing.take()
    assert paired.observation is None
    assert 'the cloud is in "odom"' in paired.problem


def test_repeated_cloud_while_moving_is_frozen():
    pairing, points, problems = create_pairing(LIDAR), cast_cloud(make_ring_directions(16, 300), LIDAR), []
    for tick in range(6):
        pairing.add_transform(Transform(tick / 10, "odom", "base", make_transform(x=tick / 20)))
        pairing.add_scan(Cloud(tick / 10, points))
        problems.append(pairing.take().problem)
    assert ["frozen" in problem for problem in problems] == [False] * 4 + [True] * 2


@pytest.mark.parametrize(
    "points", [np.empty((3, 0)), np.zeros((3, 9)), np.full((3, 9), np.nan), np.full((3, 9), np.inf)]
)
def test_cloud_without_valid_points_gives_empty_scan(points):
    assert np.isnan(observe_reading(create_pairing(LIDAR), Cloud(1.0, points)).scan.ranges).all()


@pytest.mark.parametrize("height", [0.0, 0.08, 0.2])
def test_pitched_scan_drops_floor_returns(height):
    mount, base = make_transform(z=0.2 - height), make_transform(z=height, pitch=np.radians(4))
    scan = cast_scan(1.0, compose(base, mount))
    assert (
        compute_box_distances(get_endpoints(observe_reading(create_pairing(mount), scan, make_transform()))) > 0.1
    ).sum() > 60
    errors = compute_box_distances(get_endpoints(observe_reading(create_pairing(mount), scan, base)))
    assert errors.max() < 0.03
    assert len(errors) > 190


@pytest.mark.parametrize("is_cloud", [True, False])
def test_load_is_filtered_after_motion_and_forgotten_when_removed(is_cloud):
    pairing, near, counts = create_pairing(LIDAR), [], []
    for tick in range(16):
        base = get_driving_pose(tick / 10)
        sensor = compose(base, LIDAR)
        rays = make_ring_directions(16, 300) if is_cloud else make_ring_directions(1, 360, 0.0)[::-1]
        load = cast_cloud(rays, LIDAR, [(-1.5, -0.7, 0.1, -1.0, 0.7, 1.3)] if tick < 14 else [], 0.003)
        points = np.where(np.isnan(load), cast_cloud(rays, sensor), load)
        scan = Scan(tick, np.linalg.norm(points, axis=0), pi / 180, pi / 180, frame="lidar")
        observation = observe_reading(pairing, Cloud(tick, points) if is_cloud else scan, base)
        near.append((observation.scan.ranges < 1.5).sum())
        counts.append((compute_box_distances(get_endpoints(observation), WALLS) < 0.06).sum())
    assert near[0] > 40
    assert near[10:] == [0] * 6
    assert counts[-1] > counts[12] + 40 > 250


@pytest.mark.parametrize("step", [Pose(0.3), Pose(yaw=0.2)])
def test_walls_are_not_self_filtered_in_corridor_or_with_wheel_slip(step):
    corridor = [(-50, 0.4, 0, 50, 1, 3), (-50, -1, 0, 50, -0.4, 3)]
    pairing, odometry, scan = create_pairing(LIDAR), Pose(), cast_scan(0.0, LIDAR, corridor)
    for tick in range(40):
        odometry = odometry.compose(step)
        seen = scan._replace(stamp=tick, ranges=scan.ranges + 1e-4 * tick)  # A lidar that is not frozen.
        observation = observe_reading(pairing, seen, to_se3(odometry))
        assert np.array_equal(observation.scan.ranges, seen.ranges, equal_nan=True)


def test_covariance_includes_tilt_error_of_high_points():
    low, high = observe_room(make_transform(z=0.3)), observe_room(make_transform(z=2.5))
    assert high.scan.shared_error > 2 * low.scan.shared_error
    variances = []
    for error in (0.0, high.scan.shared_error):
        localizer = Localizer(make_room_grid())
        localizer.set_pose(high.odometry)
        estimate = localizer.observe(high._replace(scan=high.scan._replace(shared_error=error)))
        variances.append(estimate.covariance.diagonal())
    assert variances[1] - variances[0] == pytest.approx([error**2, error**2, 0], abs=1e-9)


def test_wall_at_noisy_range_limit_is_not_biased():
    """The robot approaches a wall at x = 6. At first only the points whose range errs short are within 6 m."""
    pairing, errors_by_step = create_pairing(LIDAR), []
    for step in range(22):
        base = make_transform(-1.3 + 0.1 * step, 0.3)
        points = cast_cloud(make_ring_directions(), compose(base, LIDAR), noise=0.1)
        points[:, ~(np.linalg.norm(points, axis=0) < 6.0)] = np.nan
        x, y = get_endpoints(observe_reading(pairing, Cloud(1.0 + 0.1 * step, points), base))
        errors_by_step.append(6.0 - x[(x > 5.5) & (abs(y - 0.3) < 1)])
        assert len(x) > 200
    assert [len(errors) for errors in errors_by_step[:12]] == [0] * 12  # The wall is at the limit.
    assert min(len(errors) for errors in errors_by_step[-4:]) > 20
    assert abs(np.concatenate(errors_by_step).mean()) < 0.04


@pytest.mark.parametrize("is_deskewed", [True, False])
@pytest.mark.parametrize("start", [0.0, -0.1])
def test_cloud_deskewed_by_driver_is_not_deskewed_again(is_deskewed, start):
    times = np.repeat(np.arange(300) / 3000, 16) + start
    sensor_poses = np.repeat([compose(get_driving_pose(time), LIDAR) for time in times[::16]], 16, axis=0)
    points = cast_cloud(make_ring_directions(16, 300), sensor_poses)
    if is_deskewed:
        points = (Rotation.from_quat(sensor_poses[:, 3:]).apply(points.T) + sensor_poses[:, :3] - LIDAR[:3]).T
    pairing = create_pairing(LIDAR)
    for tick in range(-4, 4):
        pairing.add_transform(Transform(5 + tick / 20, "odom", "base", get_driving_pose(tick / 20 * 1.03)))
    pairing.add_scan(Cloud(5.0, points, times))
    assert np.quantile(compute_box_distances(get_endpoints(pairing.take().observation)), 0.9) < 0.04


@pytest.mark.parametrize("base_height", [0.0, 0.7])
def test_tree_crowns_above_the_map_band_are_rejected_and_trunks_kept(base_height):
    trunk, crown = (3.8, -0.2, 0, 4.2, 0.2, 2.2), (2.5, -2, 2.2, 5.5, 2, 5)
    mount, base = make_transform(z=0.7 - base_height), make_transform(z=base_height)
    points = get_endpoints(observe_room(mount, make_ring_directions(64, 500, 0.78), [GROUND, trunk, crown], base))
    assert points.shape[1] > 5
    assert compute_box_distances(points, [trunk]).max() < 0.05
