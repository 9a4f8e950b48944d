"""Summary statistics of a replay."""

from typing import NamedTuple

import numpy as np

from probloc_ros.io.results import Results
from probloc_ros.report.events import find_events, find_odometry_jumps

_MAX_STEP = 1.0  # m; a longer step between two scans is not counted as driving


class Overview(NamedTuple):
    """The fields are keys of summary.json. `tracking`, `ambiguous` and `lost` are fractions of the scans."""

    scans: int
    duration: float  # s
    distance: float  # m driven: from the poses while tracking, otherwise from the odometry
    tracked_distance: float  # m driven while tracking
    tracking: float
    ambiguous: float
    lost: float
    found_after: float | None  # s from the first scan to the first confirmed pose
    fitness: float | None  # median while tracking
    spread: float | None  # m, median position standard deviation while tracking
    cpu_ms_per_s: float
    last_pose: tuple[float, ...] | None
    last_state: str
    kidnaps: int

    @classmethod
    def from_results(cls, results: Results) -> "Overview":
        """Compute the statistics of `results`."""
        tracking = results.states == "tracking"
        was_found = bool(tracking.any())
        duration = float(results["time"][-1])
        tracked_distance, untracked_distance = _compute_distances(results)
        last_row = np.flatnonzero(np.isfinite(results["odom_x"]))[-1]
        pose = results.get_columns("x", "y", "yaw")[:, last_row]
        return cls(
            scans=len(results),
            duration=duration,
            distance=tracked_distance + untracked_distance,
            tracked_distance=tracked_distance,
            tracking=float(tracking.mean()),
            ambiguous=float(np.mean(results.states == "ambiguous")),
            lost=float(np.mean(results.states == "lost")),
            found_after=float(results["time"][tracking][0]) if was_found else None,
            fitness=float(np.median(results["fitness"][tracking])) if was_found else None,
            spread=float(np.median(np.sqrt(results["cov_xx"] + results["cov_yy"])[tracking])) if was_found else None,
            cpu_ms_per_s=float(results["cpu_ms"].sum() / max(duration, 1.0)),
            last_pose=tuple(pose.tolist()) if np.isfinite(pose).all() else None,
            last_state=results.states[last_row],
            kidnaps=sum(event.kind == "kidnap" for event in find_events(results)),
        )

    def verdict(self) -> str:
        """Return the report's headline."""
        seconds = round(self.duration)
        duration = f"{seconds} s" if seconds < 120 else f"{seconds // 60} min {seconds % 60} s"
        if self.found_after is None:
            return f"The robot was never located with certainty in these {duration} and {self.distance:.0f} m."
        percent = np.floor(1000 * self.tracking) / 10  # Rounded down, so that 100 % means every scan.
        sentences = [f"Tracked for {percent:g} % of {duration} and {self.distance:.0f} m."]
        if self.found_after >= 0.05:
            sentences.append(f"First found after {self.found_after:.1f} s.")
        if self.kidnaps:
            sentences.append(f"Detected {self.kidnaps} kidnap{'s' * (self.kidnaps > 1)}.")
        if self.last_state != "tracking":
            sentences.append(f"It ends {self.last_state}.")
        return " ".join(sentences)


def _compute_distances(results: Results) -> tuple[float, float]:
    """Return the metres driven while tracking and while not, excluding relocations and odometry jumps."""
    used = np.isfinite(results["odom_x"])
    tracking = (results.states == "tracking")[used]
    pose_steps = np.hypot(*np.diff(results.get_columns("x", "y")[:, used]))
    odometry_steps = np.hypot(*np.diff(results.get_columns("odom_x", "odom_y")[:, used]))
    is_relocated = results.get_remedy_mask("relocate")[used][1:]
    is_tracked = tracking[1:] & tracking[:-1] & ~is_relocated & (pose_steps < _MAX_STEP)
    is_untracked = ~is_tracked & ~find_odometry_jumps(results)[used][1:]
    return float(pose_steps[is_tracked].sum()), float(odometry_steps[is_untracked].sum())
