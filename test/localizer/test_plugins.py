"""Users' moves and sensor models, loaded by name."""

from dataclasses import replace
from math import dist

import numpy as np
import pytest

from inference.exact import ROOM, cast_to_walls
from probloc_ros.errors import InputError
from probloc_ros.geometry.pose import Pose
from probloc_ros.inference.moves.drift import Drift
from probloc_ros.inference.moves.move import Move
from probloc_ros.io.params import load_settings
from probloc_ros.localizer.localizer import Localizer
from probloc_ros.models.scan import Observation, Scan
from probloc_ros.settings import Settings

POSE, ANGLES = Pose(1.5, 1.8, 0.1), np.arange(90) * np.pi / 45
RANGES = np.minimum(*cast_to_walls(POSE.x, POSE.y, POSE.yaw + ANGLES))


class Idle(Move):
    def apply(self, filter):
        self.count(np.array([True, False]))


class NeedsArguments(Idle):
    def __init__(self, width):
        pass


class Broken(Idle):
    def __init__(self):
        raise FileNotFoundError("table.npy")


class Beacon:
    """A likelihood that peaks 3 cm east of `POSE`, and is NaN west of it."""

    def __init__(self, map, settings):
        assert map is ROOM

    def given(self, beams):
        return self

    def log_sensor(self, poses):
        return np.where(poses[0] < POSE.x, np.nan, -0.5 * ((poses[0] - POSE.x - 0.03) / 0.004) ** 2)


def observe_scans(localizer, *scans):
    localizer.set_pose(POSE)
    return [
        localizer.observe(Observation(Scan(2.0 * t, ranges, 0.0, np.pi / 45), Pose())) for t, ranges in enumerate(scans)
    ]


def test_move_triggers(tmp_path):
    (file := tmp_path / "params.yaml").write_text(
        f"/**:\n  ros__parameters:\n    remedies: ['{__name__}:Idle', block]\n"
    )
    localizer = Localizer(ROOM, load_settings(file))
    estimates = observe_scans(localizer, RANGES, RANGES, RANGES / 2)
    assert [estimate.remedies for estimate in estimates] == [("idle",), (), ("idle", "block")]
    assert (localizer.moves[0].runs, localizer.moves[0].acceptance_rate) == (2, 0.5)
    assert dist(estimates[-1].pose, POSE) < 0.05


def test_user_sensor_model_weights_particles_and_nan_is_impossible():
    localizer = Localizer(ROOM, Settings(sensor_model=f"{__name__}:Beacon", particles=500))
    assert observe_scans(localizer, RANGES)[0].pose.x == pytest.approx(POSE.x + 0.03, abs=0.005)


def test_edited_moves_persist_until_their_settings_change():
    localizer = Localizer(ROOM, settings := Settings())
    localizer.moves[:] = [Idle()]
    localizer.configure(replace(settings, beams=60))
    localizer.set_map(ROOM)
    assert observe_scans(localizer, RANGES, RANGES / 2)[1].remedies[0] == "idle"
    localizer.configure(replace(settings, remedies=("drift",)))
    assert [type(move) for move in localizer.moves] == [Drift]


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("drfit", "not known. Give one of drift, grid"),
        ("no_such_module:Spin", "cannot be imported.*no_such_module"),
        (f"{__name__}:Missing", "cannot be imported.*Missing"),
        ("a b:c", "cannot be imported"),
        (f"{__name__}:observe_scans", "wrong kind"),
        (f"{__name__}:Beacon", "wrong kind"),
        (f"{__name__}:Move", "wrong kind"),
        (f"{__name__}:NeedsArguments", "other arguments"),
    ],
)
def test_invalid_move_is_rejected(name, reason):
    with pytest.raises(InputError, match=f"^remedies: .*{reason}.*$"):
        Settings(remedies=("grid", name))


@pytest.mark.parametrize("name", ["beam", "", f"{__name__}:Idle"])
def test_invalid_sensor_model_is_rejected(name):
    with pytest.raises(InputError, match=r"^sensor_model: "):
        Settings(sensor_model=name)


def test_failed_move_constructor_leaves_configuration_unchanged():
    localizer = Localizer(ROOM)
    moves = list(localizer.moves)
    with pytest.raises(InputError, match=r"table\.npy"):
        localizer.configure(Settings(remedies=(f"{__name__}:Broken",), particles=7))
    assert (localizer.moves, localizer.settings) == (moves, Settings())
