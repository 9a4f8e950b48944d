"""`probloc simulator`."""

from typing import Any

import typer

CONTEXT = {"allow_extra_args": True, "ignore_unknown_options": True}


def command(context: typer.Context) -> None:
    """Run the simulator node. Parameters follow --ros-args, as in: --ros-args -p scenario:=kidnap"""
    from probloc_ros.ros.running import run_node

    def create_node() -> Any:
        from probloc_ros.ros.simulator.node import SimulatorNode

        return SimulatorNode()

    run_node(create_node, context.args)
