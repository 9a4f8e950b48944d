"""The inputs of a map check."""

from dataclasses import dataclass
from math import isfinite

from probloc_ros.errors import InputError

_LIMITS = {  # minimum and maximum of each option
    "range": (1.0, 200.0),
    "field_of_view": (30.0, 360.0),
    "tolerance": (1.0, 60.0),
    "markers": (0, 100),
    "marker_range": (1.0, 10.0),
}


@dataclass(frozen=True)
class CheckParameters:
    """Each field is the option of `probloc check-map` with the same name."""

    range: float = 12.0  # m
    field_of_view: float = 360.0  # degrees, centred on the direction of travel
    tolerance: float = 10.0  # % of a scan's returns that may differ between two poses that look alike
    markers: int = 5  # maximum number to suggest
    marker_range: float = 3.0  # m from which a marker is detected
    reachable_from: tuple[float, float] | None = None  # x and y in the map frame

    def __post_init__(self) -> None:
        for name, (minimum, maximum) in _LIMITS.items():
            if not minimum <= (value := getattr(self, name)) <= maximum:
                unit = " degrees" if name == "field_of_view" else ""
                option = f"--{name}".replace("_", "-")
                raise InputError(f"{option} is {value:g}. Give a value from {minimum:g} to {maximum:g}{unit}.")
        if self.reachable_from is not None and not isfinite(sum(self.reachable_from)):
            raise InputError("--reachable-from is {:g} {:g}. Give two finite numbers.".format(*self.reachable_from))
