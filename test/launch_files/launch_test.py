"""A launch_testing test that holds one launch file to the assertions of the subprocess tests.

`test_launch_files.py` runs it. By hand: PYTHONPATH=test:$PYTHONPATH python -m launch_testing.launch_test THIS name:=sim
"""

import unittest

from diagnostic_msgs.msg import DiagnosticArray
from launch import LaunchDescription
from launch.actions import IncludeLaunchDescription, OpaqueFunction, SetEnvironmentVariable
from launch.launch_description_sources import PythonLaunchDescriptionSource
from launch_ros.actions import Node
from launch_testing import post_shutdown_test
from launch_testing.actions import ReadyToTest
from launch_testing.asserts import assertExitCodes

from probloc_ros.resources import share_path
from probloc_ros.ros import qos
from probloc_ros.settings.simulator import SimulatorSettings
from probloc_ros.simulation.recording import record
from probloc_ros.simulation.run import Simulation
from ros.harness import DEFAULT_TIMEOUT, Graph
from ros.test_simulator_node import assert_follows_truth

# Were the section ignored, or put before the launch file's own values, the localizer would have no scans or no map.
NAV2_PARAMETERS = """
amcl:
  ros__parameters:
    alpha1: 0.2
    scan_topic: lidar
    map_file: ""
"""


def include_launch_file(name, **arguments):
    source = PythonLaunchDescriptionSource(str(share_path(f"launch/{name}.launch.py")))
    return IncludeLaunchDescription(source, launch_arguments=[(key, str(value)) for key, value in arguments.items()])


def create_actions(context, directory):
    name = context.launch_configurations["name"]
    if name in ("sim", "goals"):
        return [include_launch_file(name, scenario="clutter", seed=3, rviz=False)]
    record(Simulation(SimulatorSettings(duration=60.0)), directory, "sqlite3")
    if name == "replay":
        return [include_launch_file(name, bag=directory / "bag", rate=2, rviz=False)]
    (directory / "nav2.yaml").write_text(NAV2_PARAMETERS)
    robot = Node(package="probloc_ros", executable="simulator", remappings=[("scan", "lidar"), ("map", "unused")])
    return [robot, include_launch_file(name, map=directory / "map.yaml", params_file=directory / "nav2.yaml")]


def generate_test_description():
    graph = Graph()
    domain = SetEnvironmentVariable("ROS_DOMAIN_ID", graph.environment["ROS_DOMAIN_ID"])
    under_test = OpaqueFunction(function=create_actions, args=[graph.directory])
    return LaunchDescription([domain, ReadyToTest(), under_test]), {"graph": graph}


class TestRunning(unittest.TestCase):
    def test_localizer_follows_truth(self, graph, proc_output, test_args):
        assert_follows_truth(graph)
        if test_args["name"] == "nav2":
            proc_output.assertWaitFor("Server amcl connected with bond", timeout=DEFAULT_TIMEOUT)
            assert graph.get_lifecycle_state("amcl") == "active"
        if test_args["name"] == "goals":
            goals = graph.collect_messages(DiagnosticArray, "goal_probabilities", qos.LATCHED)
            assert sum(float(row.value) for row in graph.wait_until(lambda: goals)[-1].status[0].values) > 0.99


@post_shutdown_test()
class TestShutdown(unittest.TestCase):
    def test_localizer_exited_cleanly(self, graph, proc_info, proc_output):
        graph.close()
        assertExitCodes(proc_info, process="localizer")
        assert not [output.text for output in proc_output if b"Traceback" in output.text]
