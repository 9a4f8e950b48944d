"""A map with the data that the localizer precomputes from it."""

from probloc_ros.maps.coarse import CoarseMap
from probloc_ros.maps.field import DistanceField
from probloc_ros.maps.world import Map


class PreparedMap:
    """Construction dominates the start-up time, and mostly releases the GIL. Localizers can share one instance."""

    def __init__(self, source: Map) -> None:
        self.source = source
        self.field = DistanceField(source)
        self.coarse = CoarseMap(self.field)
