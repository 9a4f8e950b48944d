"""Users' classes that fail, each in its own way."""

import numpy as np

from probloc_ros.errors import InputError
from probloc_ros.inference.moves.move import Move


class Raises(Move):
    def apply(self, filter):
        return 1 / 0


class FailsToSetUp(Raises):
    def __init__(self):
        raise FileNotFoundError("table.npy")


class WrongShape:
    """The exception comes later, from the filter's own code."""

    def __init__(self, map, settings):
        pass

    def given(self, beams):
        return self

    def log_sensor(self, poses):
        return np.zeros(poses.shape[1] + 1)


class Refuses(WrongShape):
    """Its error is of the kind that a malformed scan raises."""

    def given(self, beams):
        raise InputError("no beacon detected")
