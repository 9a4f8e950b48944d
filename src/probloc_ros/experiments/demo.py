"""The demo without ROS, and the result report that it shares with the ROS demo."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from probloc_ros.errors import InputError
from probloc_ros.io.trajectories import Trajectory
from probloc_ros.localizer.localizer import Localizer
from probloc_ros.report.matplotlib_plots import draw_comparison
from probloc_ros.report.metrics import compute_scores
from probloc_ros.simulation.run import Simulation
from probloc_ros.simulation.ticks import make_initial_covariance

PoseRow = tuple[float, float, float, float, bool]  # stamp, x, y, yaw, and whether the state is tracking


def run_without_ros(simulation: Simulation, on_scan: Callable[[], None]) -> tuple[Trajectory, Trajectory]:
    """Localize `simulation` in this process. Return the estimated and the true trajectory."""
    localizer = Localizer(simulation.map)
    estimates = []
    true_poses = []
    if simulation.initial_pose:
        localizer.set_pose(simulation.initial_pose, make_initial_covariance())
    for observation, truth in simulation:
        estimate = localizer.observe(observation)
        if estimate.pose:
            estimates.append((estimate.stamp, *estimate.pose, estimate.state == "tracking"))
        true_poses.append((estimate.stamp, *truth, True))
        on_scan()
    return build_trajectory(estimates), build_trajectory(true_poses)


def build_trajectory(rows: list[PoseRow]) -> Trajectory:
    """Convert `rows` to a trajectory. Raise InputError if there are none."""
    if not rows:
        raise InputError("The localizer found no pose. Give it a longer --duration, or an easier scenario.")
    table = np.array(rows).T
    return Trajectory(table[0], table[1:4], tracking=table[4] > 0)


def write_report(image_path: Path, simulation: Simulation, estimate: Trajectory, truth: Trajectory) -> str:
    """Plot both trajectories to `image_path`, and return a one-line summary of the error."""
    scores = compute_scores(estimate, truth)
    rmse, median, worst = (100 * (error or 0.0) for error in (scores.rmse, scores.median, scores.worst))
    summary = f"Error against the truth: {rmse:.1f} cm RMS (median {median:.1f} cm, worst {worst:.1f} cm)"
    title = f"{simulation.settings.scenario} in {Path(simulation.settings.world).stem}: {rmse:.1f} cm RMS error"
    draw_comparison(image_path, simulation.map, estimate, truth, title)
    non_tracking_fraction = 0.0 if estimate.tracking is None else 1 - estimate.tracking.mean()
    state_note = (
        f" The state was not tracking for {non_tracking_fraction:.0%} of them."
        if non_tracking_fraction >= 0.005
        else ""
    )
    return f"{summary} over {scores.compared} poses.{state_note}"
