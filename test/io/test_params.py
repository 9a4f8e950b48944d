from math import dist

import numpy as np
import pytest

from probloc_ros.errors import InputError
from probloc_ros.io.params import load_settings
from probloc_ros.localizer.localizer import Localizer
from probloc_ros.resources import share_path
from probloc_ros.settings.node import Parameters
from probloc_ros.simulation.run import Simulation


@pytest.fixture
def load_text(tmp_path):
    def load_text(text):
        (tmp_path / "p.yaml").write_bytes(text.encode())
        return load_settings(tmp_path / "p.yaml")

    return load_text


def test_default_file_matches_defaults(caplog):
    assert load_settings(share_path("config/probloc.yaml")) == Parameters()
    assert not caplog.records


@pytest.mark.parametrize(
    "text",
    [
        "laser_max_range: 12",
        '\ufefflaser_max_range: "12"\r\n',
        "ros__parameters: {laser_max_range: 12e0}",
        "/**: {ros__parameters: {laser_max_range: 12, use_sim_time: true, robot_radius: 0.3}}",
        "robot: {amcl: {ros__parameters: {laser_max_range: 12}}}",
        "/**/amcl: {ros__parameters: {laser_max_range: 12}}\nplanner: {ros__parameters: {laser_max_range: 3}}",
        "/a/amcl: {ros__parameters: {laser_max_range: 12}}\n/**: {ros__parameters: {laser_max_range: 3}}",
        "localizer: {ros__parameters: {laser_max_range: 12}}\namcl: {ros__parameters: {laser_min_range: 3}}",
    ],
)
def test_section_layouts_load_identically(load_text, text):
    assert load_text(text) == Parameters(laser_max_range=12.0)


@pytest.mark.parametrize("text", ["", "amcl:\n  ros__parameters:\n", "amcl: {ros__parameters: {}}"])
def test_empty_file_or_section_gives_defaults_with_a_warning(load_text, caplog, text):
    assert load_text(text) == Parameters()
    assert "sets no parameter" in caplog.text


def test_repeated_sections_are_merged_as_in_ros(load_text):
    sections = "localizer: {ros__parameters: {beams: 50, threads: 3}}", "localizer: {ros__parameters: {threads: 4}}"
    assert load_text("\n".join(sections)) == Parameters(beams=50, threads=4)


@pytest.mark.parametrize("pose", ["initial_pose: {x: 1, yaw: -2}", "initial_pose.x: 1\ninitial_pose.yaw: -2"])
def test_initial_pose_may_be_nested_or_dotted(load_text, pose):
    assert load_text(f"set_initial_pose: true\n{pose}").initial_pose == (1, 0, -2)
    assert load_text(pose).initial_pose is None


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("- 1", "not a parameter file"),
        ("colour: red", "colour: there is no such setting"),
        ("localizer: {ros__parameters: {max_particle: 5}}", 'The nearest is "max_particles"'),
        ("localizer: {ros__parameters: {max_particles: -5}}", "max_particles: -5 is not allowed"),
        ("amcl: {ros__parameters: {motion_source: wheels}}", "motion_source: 'wheels' is not allowed"),
        ("transform_tolerance: .nan", "transform_tolerance: nan is not allowed"),
        ("laser_max_range:", "laser_max_range: None is not allowed"),
        ("planner: {ros__parameters: {a: 1}}", "no section for the localizer among planner"),
        ("amcl: {ros_parameters: {a: 1}}", 'outside "ros__parameters"'),
        ("amcl: {ros__parameters: , laser_max_range: 3}", 'outside "ros__parameters"'),
        ("a/amcl: {ros__parameters: {alpha1: 1}}\nb/amcl: {ros__parameters: {alpha1: 1}}", "several robots"),
        ("a: &a {b: *a}", "refers to itself"),
    ],
)
def test_invalid_file_error_names_file_and_cause(load_text, text, cause):
    with pytest.raises(InputError, match=rf"p\.yaml: .*{cause}"):
        load_text(text)


@pytest.mark.parametrize("section", ["amcl", "/**"])
@pytest.mark.parametrize(
    ("line", "warning"),
    [
        ("initial_pose_x: 1.0", 'initial_pose_x (is "initial_pose.x" meant?)'),
        ("use_map_topic: true", "ignored: use_map_topic"),
        ("global_frame: map", "ignored: global_frame"),
        ("max_particles: -5", "ignored: max_particles (-5)"),
        ("laser_model_type: likelihood", "ignored: laser_model_type ('likelihood')"),
        ("robot_model_type: 'mine::Ackermann'", "ignored: robot_model_type ('mine::Ackermann')"),
    ],
)
def test_values_that_amcl_tolerates_only_warn(load_text, caplog, section, line, warning):
    assert load_text(f"{section}: {{ros__parameters: {{laser_max_range: 12, {line}}}}}") == Parameters(
        laser_max_range=12.0
    )
    assert warning in caplog.text


def test_amcl_unlimited_range_values_are_accepted(load_text):
    text = "amcl: {ros__parameters: {laser_min_range: -5.0, laser_max_range: .inf}}"
    assert load_text(text) == Parameters(laser_max_range=-1.0)


def test_real_nav2_files_load_with_one_warning_each(shared, caplog):
    loaded = {path.stem: load_settings(path) for path in (shared / "data/amcl-params").glob("*.yaml")}
    assert len(caplog.messages) == len(loaded) > 0
    assert all("not needed" in message and "max_particles" in message for message in caplog.messages)
    assert loaded["neobotix_mpo700_omni"].robot_model_type == "omnidirectional"
    assert loaded["husarion_rosbot_xl"].laser_max_range == 12
    assert loaded["tb3_multi_robot_namespaced"].scan_topic == "scan"


def test_real_nav2_files_do_not_degrade_accuracy(shared):
    simulation = Simulation()
    run = list(simulation)

    def compute_rmse(settings):
        localizer = Localizer(simulation.map, settings)
        localizer.set_pose(simulation.initial_pose)
        return np.sqrt(
            np.mean([dist(localizer.observe(observation).pose[:2], truth[:2]) ** 2 for observation, truth in run])
        )

    errors = [compute_rmse(load_settings(path)) for path in (shared / "data/amcl-params").glob("*.yaml")]
    assert max(errors) <= 1.5 * compute_rmse(Parameters())
