"""An initial pose as RViz sends it."""

from probloc_ros import Localizer, Simulation, SimulatorSettings
from probloc_ros.simulation.ticks import make_initial_covariance


def test_rviz_pose_is_tracked_without_search_from_narrow_view():
    simulation = Simulation(SimulatorSettings(sensor="depth"))
    localizer = Localizer(simulation.map)
    localizer.set_pose(simulation.initial_pose, 1.05 * make_initial_covariance())
    estimate = localizer.observe(simulation.step_at_rest().observation)
    assert estimate.state == "tracking"
    assert "search" not in estimate.remedies
