import numpy as np
import pytest

from probloc_ros.experiments.trials import run_trial
from probloc_ros.geometry.se3 import to_matrix
from probloc_ros.maps.field import DistanceField
from probloc_ros.registration.likelihood_field import LikelihoodFieldModel
from probloc_ros.settings.simulator import SimulatorSettings
from probloc_ros.simulation.run import Simulation
from probloc_ros.simulation.ticks import make_mount_transform


def run_simulation(**values):
    simulation = Simulation(SimulatorSettings(range_noise=0.0, dropouts=0.0, duration=4.0, **values))
    return simulation, list(simulation.steps())


def compute_distances_and_heights(simulation, step):
    """Return the distance to the nearest wall and the height of each deskewed point."""
    rows, cloud = np.array(to_matrix(make_mount_transform(simulation.settings, 0.0).rigid)), step.cloud
    is_return = np.isfinite(cloud.points[0])
    x, y, z = rows[:, :3] @ cloud.points[:, is_return] + rows[:, 3:]
    times = np.zeros(len(x)) if cloud.times is None else cloud.times[is_return]
    points = np.array(
        [step.twist.integrate(time).compose((*point, 0.0))[:2] for time, *point in zip(times, x, y, strict=True)]
    )
    return LikelihoodFieldModel(DistanceField(simulation.world)).compute_distances(step.truth, points.T), z


@pytest.mark.parametrize(
    "values",
    [
        {"sensor": "rings", "sweep": 1.0, "speed": 2.0, "turn_rate": 2.5, "mount_pitch": 0.2, "mount_yaw": 1.0},
        {"sensor": "rings", "upside_down": True, "mount_z": 2.0},
        {"sensor": "depth", "mount_pitch": 0.1, "mount_y": 0.2},
    ],
    ids=str,
)
def test_points_are_on_walls_floor_or_ceiling(values):
    simulation, steps = run_simulation(**values)
    distances, heights = compute_distances_and_heights(simulation, max(steps, key=lambda step: abs(step.twist.turn)))
    is_floor_or_ceiling = np.minimum(abs(heights), abs(heights - 2.8)) < 1e-4
    assert 0.02 < is_floor_or_ceiling.mean() < 0.8
    assert np.quantile(distances[~is_floor_or_ceiling], 0.98) < 0.005


def test_depth_camera_uses_optical_frame_and_six_metre_range():
    points = np.hstack([step.cloud.points for step in run_simulation(sensor="depth", world="warehouse")[1]])
    assert np.nanmin(points[2]) > 0
    assert 5.9 < np.nanmax(np.linalg.norm(points, axis=0)) <= 6.0


@pytest.mark.parametrize(("scenario", "obstacle_height"), [("crowd", 1.75), ("clutter", 0.8)])
def test_rays_pass_over_people_and_clutter(scenario, obstacle_height):
    simulation, steps = run_simulation(scenario=scenario, sensor="rings", mount_z=obstacle_height - 0.2)
    distances, heights = compute_distances_and_heights(simulation, steps[-1])
    assert obstacle_height - 0.05 < heights[(distances > 0.1) & (heights < 2.79)].max() < obstacle_height + 1e-4


@pytest.mark.parametrize("sensor", ["rings", "depth"])
def test_localizer_tracks_simulated_clouds(sensor):
    trial = run_trial(Simulation(SimulatorSettings(sensor=sensor, sweep=1.0, clutter=True, duration=15.0)))
    assert trial.compute_scores(2).rmse < 0.04
