import numpy as np
import pytest

from probloc_ros.geometry.pose import Pose
from probloc_ros.io.programs import Program, load_program
from probloc_ros.io.worlds import load_world
from probloc_ros.models.beams import compute_endpoints
from probloc_ros.resources import share_path
from probloc_ros.tutorial.datasets import generate_datasets

WORLD, PROGRAM = load_world(share_path("maps/office.json")), load_program(share_path("maps/office_program.json"))
DATASETS = generate_datasets(WORLD, PROGRAM)


def compute_range_errors(name):
    _, model, truth, readings = DATASETS[name]
    return readings - model.sensor.ideal(truth, model.rays)


def test_datasets_contain_their_model_violations():
    for name in "low noise", "high noise", "askew", "kidnapped":
        assert compute_range_errors(name).std() == pytest.approx(0.1, rel=0.1)
    assert (compute_range_errors("cluttered") < -0.5).mean() > 0.05
    assert DATASETS["askew"].truth[2, 0] - PROGRAM.start.yaw == pytest.approx(0.55, abs=0.01)
    position_errors = np.hypot(*(DATASETS["kidnapped"].truth - DATASETS["kidnapped"].model.integrate())[:2])
    assert position_errors[:4].max() < 0.5 < 2 < position_errors[4]


def test_observations_match_readings_and_controls():
    dataset = DATASETS["cluttered"]
    first, second, *_ = observations = dataset.to_observations()
    assert len(observations) == len(PROGRAM.controls) + 1
    assert compute_endpoints(second) == pytest.approx(dataset.model.scans(dataset.readings)[1].ends, abs=1e-4)
    assert first.odometry.between(second.odometry) == pytest.approx(
        Pose(PROGRAM.controls[0][0], 0, PROGRAM.controls[0][1])
    )


@pytest.mark.parametrize("controls", [0, 1, 3])
def test_dataset_length_follows_program_length(controls):
    for dataset in generate_datasets(WORLD, Program(PROGRAM.start, PROGRAM.controls[:controls])).values():
        assert dataset.truth.shape[1] == len(dataset.readings) == controls + 1
