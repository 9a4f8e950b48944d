"""`probloc goals`."""

from typing import Any

import typer

CONTEXT = {"allow_extra_args": True, "ignore_unknown_options": True}


def command(context: typer.Context) -> None:
    """Run the goals node. Parameters follow --ros-args, as in: --ros-args -p goals_file:=goals.json"""
    from probloc_ros.ros.running import run_node

    def create_node() -> Any:
        from probloc_ros.ros.goals.node import GoalsNode

        return GoalsNode()

    run_node(create_node, context.args)
