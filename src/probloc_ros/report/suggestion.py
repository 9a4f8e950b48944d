"""A change to a replay's options that advice may recommend, and the result of replaying with it."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from probloc_ros.calibration.report import LidarCalibration
from probloc_ros.geometry.pose import Pose
from probloc_ros.io.results import Results


class Suggestion(NamedTuple):
    """Settings to change, and a mount to use instead of TF's."""

    settings: Mapping[str, float | bool | str] = MappingProxyType({})
    mount: Pose | None = None
    upside_down: bool = False

    def format_options(self) -> str:
        """Return the options of `probloc replay` that apply this suggestion."""
        options = [f"--mount {self.mount.x:.3f} {self.mount.y:.3f} {self.mount.yaw:.4f}"] if self.mount else []
        options += ["--upside-down"] * self.upside_down
        return " ".join(options + [f"--set {name}={str(value).lower()}" for name, value in self.settings.items()])


class TrialResult(NamedTuple):
    """How well one replay of a recording went."""

    fitness: float  # mean over all scans; one without a pose counts as 0
    faults: frozenset[str]  # that the calibration found in any lidar

    @classmethod
    def from_results(cls, results: Results, lidars: Mapping[str, LidarCalibration]) -> "TrialResult":
        """Return the summary of a finished replay."""
        faults = frozenset(fault for lidar in lidars.values() for fault in lidar.faults)
        return cls(float(np.nan_to_num(results["fitness"]).mean()), faults)
