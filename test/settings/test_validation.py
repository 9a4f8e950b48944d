import runpy
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pytest

from probloc_ros.errors import InputError
from probloc_ros.io.params import load_settings
from probloc_ros.localizer.localizer import Localizer
from probloc_ros.settings import Settings
from probloc_ros.settings.amcl import SHARED_PARAMETERS, AmclTuning
from probloc_ros.settings.declaration import get_declarations, setting
from probloc_ros.settings.node import NodeSettings, Parameters
from probloc_ros.settings.parsing import apply_file_values, update_settings
from probloc_ros.settings.simulator import SimulatorSettings
from probloc_ros.settings.validation import ValidatedSettings
from probloc_ros.simulation.run import Simulation

NAN, INF = float("nan"), float("inf")


@dataclass(frozen=True)
class Example(ValidatedSettings):
    count: int = setting(3, "A count.", bounds=(1, 10))
    length: float = setting(0.5, "A length.", "m", (0, 2))
    offset: float = setting(0.0, "Unbounded.")
    flag: bool = setting(False, "A flag.")
    kind: str = setting("a", "A choice.", choices=("a", "b"))
    steps: tuple[int, ...] = setting((2, 4), "A list.", bounds=(1, 8))


@pytest.mark.parametrize(
    ("name", "values", "allowed_values"),
    [
        ("count", [-1, 11, 10**400, 2.0, "2", True, None], "a whole number from 1 to 10"),
        ("length", [-0.1, 1e9, NAN, INF, "1", True, [1.0]], "a number from 0 to 2 m"),
        ("offset", [NAN, -INF], "a number"),
        ("flag", [1, "true"], "true or false"),
        ("kind", ["c", "", 1], "one of a, b"),
        ("steps", [(2, 9), ("2",), "24", 2], "a list; each entry is a whole number from 1 to 8"),
    ],
)
def test_error_names_setting_and_allowed_values(name, values, allowed_values):
    for value in values:
        with pytest.raises(InputError, match=rf"^{name}: .+ is not allowed\. Give {allowed_values}\.$"):
            replace(Example(), **{name: value})


def test_values_are_converted_to_declared_type():
    example = Example(count=np.int64(10), length=2, steps=[1])
    assert (type(example.count), type(example.length), example.steps) == (int, float, (1,))


def test_localizer_settings_are_validated():
    with pytest.raises(InputError, match="base_frame_id: '' is not allowed"):
        Settings(base_frame_id="")


@pytest.mark.parametrize("beams", [2, 5])
def test_too_few_beams_are_rejected_but_migrated_in_stored_file(beams, tmp_path, caplog):
    with pytest.raises(InputError, match=f"beams: {beams} is not allowed. Give a whole number from 6"):
        Settings(beams=beams)
    stored = (Path(__file__).parents[1] / "released/0.1.0/settings.yaml").read_text()
    (tmp_path / "settings.yaml").write_text(stored.replace(" beams: 180", f" beams: {beams}"))
    assert load_settings(tmp_path / "settings.yaml").beams == 6
    assert f"raised: beams (from {beams} to 6)" in caplog.text


def test_minimum_beam_count_localizes():
    simulation = Simulation(SimulatorSettings(wait=0.0, duration=10.0))
    localizer = Localizer(simulation.map, Settings(beams=get_declarations(Settings)["beams"].declaration.bounds[0]))
    estimate, truth = [(localizer.observe(observation), truth) for observation, truth in simulation][-1]
    assert estimate.state == "tracking"
    assert estimate.pose[:2] == pytest.approx(truth[:2], abs=0.1)


def test_unknown_name_suggests_closest_setting():
    with pytest.raises(InputError, match='The nearest is "laser_max_range"'):
        update_settings(Settings(), {"lazer_max_rang": 5.0})


def test_file_values_are_parsed_from_strings():
    values = {"count": 1e1, "length": "5e-2", "flag": "True", "steps": ["1", 2.0]}
    assert apply_file_values(Example(), values) == Example(10, 0.05, flag=True, steps=(1, 2))
    assert [update_settings(Example(), {"steps": value}).steps for value in ("", [""], 3)] == [(), (), (3,)]


def test_nav2_values_are_translated():
    values = {
        "robot_model_type": "nav2_amcl::OmniMotionModel",
        "base_frame_id": "/base_link",
        "scan_topic": "<robot_namespace>/scan",
        "laser_min_range": -1,
    }
    assert update_settings(Settings(), values) == Settings(
        robot_model_type="omnidirectional", base_frame_id="base_link"
    )


def test_each_name_is_declared_once_and_each_number_is_bounded():
    names = [name for group in (Settings, NodeSettings, AmclTuning) for name in get_declarations(group)]
    assert sorted(names) == sorted(get_declarations(Parameters))
    assert set(SHARED_PARAMETERS) <= get_declarations(Parameters).keys() - get_declarations(AmclTuning).keys()
    assert [
        entry.name
        for entry in get_declarations(Parameters).values()
        if entry.value_type in (int, float) and not entry.declaration.bounds
    ] == []


def test_generated_files_are_up_to_date():
    generator = runpy.run_path(str(Path(__file__).parents[2] / "tools/generate_settings.py"))
    assert not list(generator["find_outdated_files"]()), "Run: python tools/generate_settings.py"
