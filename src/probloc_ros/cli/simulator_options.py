"""The options that `simulate` and `demo` share."""

from typing import Annotated

from typer import Option

from probloc_ros.cli.options import parse_assignments
from probloc_ros.errors import InputError
from probloc_ros.settings.parsing import apply_file_values
from probloc_ros.settings.simulator import SCENARIOS, SimulatorSettings

Scenario = Annotated[str | None, Option(metavar="NAME", help=f"One of {', '.join(SCENARIOS)}. Default: the first.")]
World = Annotated[
    str | None, Option(metavar="NAME|FILE", help="office (the default), apartment, warehouse, random, or a map file.")
]
Seed = Annotated[int | None, Option(metavar="N", help="Random seed. Default: 0.")]
Duration = Annotated[
    float | None, Option(metavar="SECONDS", help="Default: the whole route, or a minute of wandering.")
]


def build_simulator_settings(assignments: list[str] | None, **option_values: object) -> SimulatorSettings:
    """Return the settings from `assignments` (--set), overridden by the `option_values` that are not None."""
    explicit_values = {name: value for name, value in option_values.items() if value is not None}
    settings = apply_file_values(SimulatorSettings(), {**parse_assignments(assignments), **explicit_values})
    if settings.driver == "cmd_vel":
        raise InputError("driver: Only the simulator node supports cmd_vel. Run: probloc simulator")
    return settings
