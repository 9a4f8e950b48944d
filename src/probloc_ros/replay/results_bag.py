"""Writes a replay's results as an MCAP file for RViz or Foxglove."""

from collections.abc import Iterator
from contextlib import contextmanager
from math import dist
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from probloc_ros.geometry.pose import Pose
from probloc_ros.geometry.se3 import to_se3
from probloc_ros.geometry.transform_tree import Transform
from probloc_ros.inference.resampling import thin_particles
from probloc_ros.integrity.estimate import Estimate
from probloc_ros.integrity.map_to_odom import MapToOdomCorrection
from probloc_ros.io.bag_writer import BagWriter
from probloc_ros.models.scan import Observation
from probloc_ros.replay.playback import Observer
from probloc_ros.replay.run import Replay
from probloc_ros.report.consistency import project_mount

_PATH_SPACING = 0.1  # m between the poses of /path
_MAX_PARTICLES = 200


@contextmanager
def open_results_bag(path: Path, replay: Replay) -> Iterator[Observer]:
    """Yield an observer that records /map, /tf, /scan, /amcl_pose, the particles and /path in the file `path`."""
    with TemporaryDirectory(dir=path.parent) as directory:
        with BagWriter(Path(directory, path.stem)) as bag:
            recorder = _ResultsRecorder(bag, replay)
            yield recorder.record_scan
            start = recorder.start or 0.0
            frame = replay.inputs.settings.global_frame_id
            bag.write_grid(start, replay.grid, frame=frame)
            bag.write_path("/path", start, np.array(recorder.path).reshape(-1, 3).T, frame)
        Path(directory, path.stem, path.name).rename(path)  # An MCAP file plays without its directory and metadata.


class _ResultsRecorder:
    """Records the pose and the map-to-odom transform under the same conditions as the node publishes them."""

    def __init__(self, bag: BagWriter, replay: Replay) -> None:
        self.path: list[Pose] = []
        self.start: float | None = None
        self._bag = bag
        self._replay = replay
        self._map_to_odom = MapToOdomCorrection()

    def record_scan(self, time: float, observation: Observation, estimate: Estimate) -> None:
        """Record one scan and its estimate."""
        settings = self._replay.inputs.settings
        localizer = self._replay.localizer
        odometry = estimate.odometry
        if self.start is None:
            self.start = estimate.stamp
            if initial_pose := self._replay.request.initial_pose:
                self._map_to_odom.set_pose(initial_pose, odometry)
        self._map_to_odom.update(estimate, odometry, localizer.hypotheses)
        links = [
            (settings.odom_frame_id, settings.base_frame_id, to_se3(odometry)),
            (settings.base_frame_id, observation.scan.frame, to_se3(*project_mount(observation.mount))),
        ]
        if correction := self._map_to_odom.correction:
            links.append((settings.global_frame_id, settings.odom_frame_id, to_se3(correction)))
            self._record_pose(estimate, settings.global_frame_id)
        transforms = [Transform(estimate.stamp, *link) for link in links if link[0] != link[1]]
        self._bag.write_transforms(transforms, received=estimate.stamp)
        self._bag.write_scan(observation.scan)

    def _record_pose(self, estimate: Estimate, frame: str) -> None:
        if (pose := estimate.pose) is None:
            return
        self._bag.write_pose("/amcl_pose", estimate.stamp, pose, estimate.covariance, frame)
        if estimate.motion_level:
            particles, weights = thin_particles(*self._replay.localizer.particles(), _MAX_PARTICLES)
            self._bag.write_poses("/particles", estimate.stamp, particles, frame)
            self._bag.write_particle_cloud("/particle_cloud", estimate.stamp, particles, weights, frame)
        if estimate.state == "tracking" and (not self.path or dist(pose[:2], self.path[-1][:2]) > _PATH_SPACING):
            self.path.append(pose)
