"""The latest preprocessed scan, as kernels pass it to each other. Most scans never become Python objects."""

from collections.abc import Sequence

import numpy as np

from probloc_ros.arrays import Floats
from probloc_ros.jit import kernel
from probloc_ros.models.beams import Beams, write_points
from probloc_ros.records import Floats3, Floats6, Record


class ScanBuffer(Record):
    """The first `4 * beam_count` elements of `storage` are the rows of `Beams.points`."""

    stamp: float
    beam_count: int
    surface: float  # m
    odometry: Floats3  # continuous, even if the robot's odometry has jumped
    covariance: Floats6  # added to the pose by uncorrected errors, in the base's frame

    def __init__(self) -> None:
        super().__init__()
        self.storage: Floats = np.empty(0, np.float32)

    def reserve_beams(self, count: int) -> None:
        """Enlarge `storage` to a capacity of at least `count` beams."""
        if 4 * count > len(self.storage):
            self.storage = np.concatenate([self.storage, np.empty(4 * count - len(self.storage), np.float32)])

    def get_beams(self) -> Beams:
        """Return a copy of the beams."""
        return Beams(self.storage[: 4 * self.beam_count].reshape(4, -1).copy(), self.surface)

    def set_beams(self, beams: Beams) -> None:
        """Replace the beams."""
        self.reserve_beams(beams.points.shape[1])
        write_beams(self.packed, self.storage, *beams)


@kernel
def write_beams(packed: Sequence[ScanBuffer], storage: Floats, points: Floats, surface: float) -> None:
    """Replace the beams. `storage` must have the capacity for them."""
    packed[0].beam_count, packed[0].surface = points.shape[1], surface
    write_points(storage, points)
