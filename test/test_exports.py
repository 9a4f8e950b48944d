"""The package's top-level exports."""

from pkgutil import resolve_name

import pytest

import probloc_ros


def test_public_names_are_importable():
    assert all(getattr(probloc_ros, name).__name__ == name for name in probloc_ros.__all__)
    assert {"Localizer", "Settings", "Pose", "replay_bag"} <= set(probloc_ros.__all__) <= set(dir(probloc_ros))


def test_unknown_name_raises_import_error():
    with pytest.raises(ImportError, match="Localiser"):
        from probloc_ros import Localiser  # noqa: F401


def test_import_paths_documented_in_0_1_0_resolve():
    paths = """
        errors:InputError geometry.pose:Pose
        geometry.pose:wrap goals.routes:Router goals.tracker:GoalTracker inference.backtracking:Backtrack
        inference.filter:ParticleFilter inference.fitness:Fitness inference.moves.block:Block
        inference.moves.drift:Drift inference.moves.grid:Grid inference.moves.move:Move
        inference.path_samplers:importance_sample inference.path_samplers:rejection_sample
        inference.path_samplers:sir inference.pose_posterior:pose_posterior
        inference.predictive:draw_beam_labels inference.predictive:predictive_check io.goal_files:load_agenda
        io.maps:load_map io.programs:load_program io.worlds:load_world localizer.localizer:Localizer
        models.path_model:PathModel models.ray_sensor:RaySensor models.ray_sensor:fan resources:share_path
        settings:Settings settings.simulator:SimulatorSettings simulation.recording:record
        simulation.run:Simulation
    """
    for path in paths.split():
        assert resolve_name(f"probloc_ros.{path}").__name__ == path.partition(":")[2]
