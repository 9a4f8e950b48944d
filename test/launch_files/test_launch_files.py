"""Runs every launch file under the real launch system, where that is installed."""

import os
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

# Not imported: launch replaces Python's logger class, which would break `caplog` in every other test.
if not find_spec("launch_testing"):
    pytest.skip("launch_testing is not installed", allow_module_level=True)

from rcl_interfaces.srv import GetParameters

from probloc_ros.resources import share_path
from ros.harness import Graph
from ros.test_simulator_node import assert_follows_truth

HERE = Path(__file__).resolve().parent
NAMES = sorted(path.name.removesuffix(".launch.py") for path in share_path("launch").glob("*.launch.py"))


@pytest.mark.parametrize("name", NAMES)
def test_launch_file_localizes_and_exits_cleanly(name):
    command = (sys.executable, "-m", "launch_testing.launch_test", HERE / "launch_test.py", f"name:={name}")
    with Graph() as graph:
        process = graph.run(*command, environment={"PYTHONPATH": f"{HERE.parent}:{os.environ.get('PYTHONPATH', '')}"})
        assert process.wait(200) == 0, process.log


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("localize.launch.py initial_pose:=1,2", "not three numbers"),
        ("sim.launch.py filter:=kalman rviz:=false", "not one of plain"),
        ("localize.launch.py params_file:=absent.yaml", "absent.yaml"),
        ("nav2.launch.py params_file:=absent.yaml", "absent.yaml"),
        ("replay.launch.py bag:=absent rviz:=false", 'there is no "absent"'),
        ("sim.launch.py scenario:=kidnapp rviz:=false", "one of low_noise"),
    ],
)
def test_bad_argument_ends_the_launch_and_is_named(arguments, message):
    with Graph() as graph:
        process = graph.run("ros2", "launch", "probloc_ros", *arguments.split())
        process.wait()
        assert message in process.log


def test_filter_argument_reaches_the_localizer():
    with Graph() as graph:
        graph.run("ros2", "launch", "probloc_ros", "sim.launch.py", "filter:=backtracking", "rviz:=false")
        assert_follows_truth(graph, metres=0.5)
        proposal, remedies = graph.call(
            GetParameters, "localizer/get_parameters", names=["proposal", "remedies"]
        ).values
        assert proposal.string_value == "bootstrap"
        assert remedies.string_array_value == ["drift", "grid", "backtrack", "search"]


def test_nav2_launch_file_leaves_its_nodes_to_another_lifecycle_manager():
    """Lyrical's bringup has one manager for all nodes. This test makes that manager's calls."""
    with Graph() as graph:
        graph.start("simulator")
        launch = graph.run("ros2", "launch", "probloc_ros", "nav2.launch.py", "use_lifecycle_manager:=false")
        assert graph.get_lifecycle_state("amcl") == "unconfigured"
        assert all(graph.change_state("amcl", transition) for transition in ("configure", "activate"))
        assert_follows_truth(graph, metres=0.5)
        assert "lifecycle_manager" not in launch.log
