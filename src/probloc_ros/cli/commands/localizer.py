"""`probloc localizer`."""

from itertools import pairwise
from typing import Any

import typer

CONTEXT = {"allow_extra_args": True, "ignore_unknown_options": True}


def command(context: typer.Context) -> None:
    """Run the localizer node. Parameters follow --ros-args, as in: --ros-args -p map_file:=lab.yaml"""
    from probloc_ros.ros.running import run_node

    def create_node() -> Any:
        from probloc_ros.io.params import is_written_for_amcl
        from probloc_ros.ros.localizer.node import LocalizerNode

        # ROS would silently pass over a section with another node's name.
        files = [word for option, word in pairwise(context.args) if option == "--params-file"]
        return LocalizerNode("amcl" if any(map(is_written_for_amcl, files)) else "localizer")

    run_node(create_node, context.args)
