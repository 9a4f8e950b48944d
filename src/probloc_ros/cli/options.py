"""Options shared by several commands."""

from math import isfinite
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from probloc_ros.errors import InputError

if TYPE_CHECKING:
    from probloc_ros.geometry.pose import Pose
    from probloc_ros.settings.node import Parameters

Triple = tuple[float, float, float]

InitialPose = Annotated[
    Triple | None, Option(metavar="X Y YAW", help="The initial pose, in m and rad. Default: search the map.")
]
RecordedStart = Annotated[
    bool, Option("--recorded-start", help="Apply the bag's /initialpose messages, as the node does.")
]
Params = Annotated[
    Path | None, Option(metavar="FILE", help="A probloc parameter file, or Nav2's with an amcl section.")
]
Set = Annotated[list[str] | None, Option("--set", metavar="NAME=VALUE", help="Change one setting. May be repeated.")]
ScanTopic = Annotated[
    list[str] | None, Option(metavar="TOPIC", help="A topic of scans or clouds. Repeat for several sensors.")
]
OdomTopic = Annotated[str | None, Option(metavar="TOPIC", help="Take motion from this Odometry topic instead of TF.")]
MapTopic = Annotated[str | None, Option(metavar="TOPIC", help="The map's topic, when there is no --map.")]
BaseFrame = Annotated[str | None, Option(metavar="FRAME", help="The robot's frame, whose pose is reported.")]
OdomFrame = Annotated[str | None, Option(metavar="FRAME", help="The odometry frame in TF.")]
MountPose = Annotated[Triple | None, Option(metavar="X Y YAW", help="The lidar pose in the base frame; overrides TF.")]
UpsideDown = Annotated[bool, Option("--upside-down", help="The lidar is upside down; overrides TF.")]


def parse_pose(values: Triple | None, option: str) -> "Pose | None":
    """Return the value of the X Y YAW option named `option` as a pose, or None if it is absent."""
    from probloc_ros.geometry.pose import Pose

    if values is not None and not isfinite(sum(values)):
        raise InputError(f"{option} is {' '.join(map(str, values))}. Give three finite numbers.")
    return values and Pose(*values)


def resolve_settings(params: Path | None, assignments: list[str] | None) -> "Parameters":
    """Return the settings from the file `params` (--params), overridden by `assignments` (--set)."""
    from probloc_ros.io.params import load_settings
    from probloc_ros.settings.node import Parameters
    from probloc_ros.settings.parsing import apply_file_values

    return apply_file_values(load_settings(params) if params else Parameters(), parse_assignments(assignments))


def list_explicit_settings(params: Path | None, assignments: list[str] | None) -> set[str]:
    """Return the names that --params and --set give. They override the settings in a flight recorder's bag."""
    from probloc_ros.io.params import list_setting_names

    return {*(list_setting_names(params) if params else ()), *parse_assignments(assignments)}


def parse_assignments(assignments: list[str] | None) -> dict[str, object]:
    """Parse the NAME=VALUE arguments of --set. A list is written as `[2, 4]` or `2,4`."""
    values: dict[str, object] = {}
    for assignment in assignments or []:
        name, separator, value = assignment.partition("=")
        if not separator:
            raise InputError(f'--set "{assignment}" has no value. Write NAME=VALUE.')
        values[name.removesuffix(":").strip()] = _parse_value(value.strip(), assignment)
    return values


def _parse_value(text: str, assignment: str) -> object:
    """Parse brackets and quotes as YAML, as ROS does. Other text is only split at commas."""
    if not text.startswith(("[", '"', "'")):
        return [item.strip() for item in text.split(",")] if "," in text else text
    import yaml

    try:
        return yaml.load(text, yaml.BaseLoader)  # Scalars stay strings until the setting's type is known.
    except (yaml.YAMLError, RecursionError):
        raise InputError(f'--set "{assignment}" has an open bracket or quote. Write a list as NAME="[2, 4]".') from None
