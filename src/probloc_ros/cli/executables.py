"""The executables of `ros2 run probloc_ros NAME`: each is `probloc NAME`."""

from functools import partial

from probloc_ros.cli.app import main

localizer = partial(main, "localizer")
simulator = partial(main, "simulator")
goals = partial(main, "goals")
