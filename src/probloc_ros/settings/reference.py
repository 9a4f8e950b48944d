"""Generation of the default parameter files and the reference tables from the declarations."""

import json
from collections.abc import Iterable, Iterator
from itertools import chain
from textwrap import wrap

from probloc_ros.settings.amcl import SHARED_PARAMETERS, AmclTuning
from probloc_ros.settings.declaration import Setting, get_declarations
from probloc_ros.settings.filter import FilterSettings
from probloc_ros.settings.inputs import InputSettings
from probloc_ros.settings.node import NodeSettings, Parameters
from probloc_ros.settings.simulator import SimulatorNodeSettings

_COMMENT_WIDTH = 114
_GROUPS = {"Inputs": InputSettings, "Node": NodeSettings, "Filter": FilterSettings}


def render_localizer_file() -> str:
    """Return a ROS 2 parameter file with every default of the localizer, for a node of any name."""
    sections = (["", f"    # --- {title} ---", *_render_entries(group)] for title, group in _GROUPS.items())
    return _render_file("localizer", "/**", chain.from_iterable(sections))


def render_simulator_file() -> str:
    """Return a ROS 2 parameter file with every default of the simulator."""
    return _render_file("simulator", "simulator", _render_entries(SimulatorNodeSettings))


def _render_file(node_name: str, section: str, lines: Iterable[str]) -> str:
    comment = f"# The {node_name}'s defaults. Copy this file and keep the lines that you change."
    return "\n".join([comment, f"{section}:", "  ros__parameters:", *lines, ""])


def _render_entries(group: type) -> Iterator[str]:
    for entry in get_declarations(group).values():
        unit = f" [{entry.declaration.unit}]" if entry.declaration.unit else ""
        yield from (f"    # {line}" for line in wrap(_format_help(entry) + unit, _COMMENT_WIDTH))
        yield f"    {entry.name}: {_format_default(entry)}"


def render_table(group: type) -> str:
    """Return a Markdown table of the settings in `group`."""
    rows = [
        f"| `{entry.name}` | {f'`{_format_default(entry)}` {entry.declaration.unit}'.strip()} | {_format_help(entry)} |"
        for entry in get_declarations(group).values()
    ]
    return "\n".join(["| Name | Default | Meaning |", "|---|---|---|", *rows])


def render_localizer_tables() -> str:
    """Return a heading and a table for each group of the localizer's settings."""
    return "\n\n".join(f"## {title}\n\n{render_table(group)}" for title, group in _GROUPS.items())


def render_amcl_table() -> str:
    """Return a Markdown table of how each nav2_amcl parameter is handled."""
    names_by_status = {
        "Honoured; see [Settings](settings.md).": [
            get_declarations(Parameters)[name].name for name in SHARED_PARAMETERS
        ]
    }
    for entry in get_declarations(AmclTuning).values():
        names_by_status.setdefault(f"Not needed. {entry.declaration.help}", []).append(entry.name)
    rows = [f"| {', '.join(f'`{name}`' for name in names)} | {status} |" for status, names in names_by_status.items()]
    return "\n".join(["| nav2_amcl's parameters | Here |", "|---|---|", *rows])


def _format_default(entry: Setting) -> str:
    return json.dumps(entry.default if entry.default != () else "")  # ROS rejects an empty list.


def _format_help(entry: Setting) -> str:
    declaration = entry.declaration
    choices = f" One of {', '.join(declaration.choices)}." if declaration.choices else ""
    return declaration.help + choices + ("" if declaration.live else " Read at start only.")
