"""The per-scan stages without a belief."""

from probloc_ros.geometry.pose import Pose
from probloc_ros.localizer.front_end import FrontEnd
from probloc_ros.localizer.parameters import Parameters
from probloc_ros.preprocessing.scan_buffer import ScanBuffer
from probloc_ros.registration.likelihood_field import LikelihoodFieldModel
from synthetic_scans import build_beams, cast_ranges, get_map


class SyntheticFrontEnd:
    """Starts at rest at `start` on the map `name`."""

    def __init__(self, name, start, has_pose=True, has_wheels=True, ranges=None, sigma=0.05):
        self.stages = FrontEnd(Parameters())
        self.tracker, self.odometry = self.stages.tracker, self.stages.odometry
        self.sensor = LikelihoodFieldModel(get_map(name).field, 0.02, 0.05)
        self.stages.read_sensor_model(self.sensor)
        self.odometry.configure(has_wheels, False)
        self.stamp = 0.0
        ranges = cast_ranges(name, start) if ranges is None else ranges
        self.register_ranges(ranges)
        if has_pose:
            covariance = sigma**2, 0.0, 0.0, sigma**2, 0.0, 0.02**2
            self.tracker.restart(start[:], covariance, self.sensor.given(build_beams(ranges)))
        self.register_ranges(ranges)

    def register_ranges(self, ranges, odometry=Pose(), period=0.1):
        """Return the registration."""
        self.stamp += period
        buffer = ScanBuffer()
        buffer.stamp, buffer.odometry[:] = self.stamp, odometry
        buffer.set_beams(build_beams(ranges))
        self.stages.process_scan(buffer)
        return self.tracker.get_registration()
