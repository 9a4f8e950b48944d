import pytest


@pytest.fixture
def graph():
    from ros.harness import Graph

    with Graph(forks=True) as graph:
        yield graph


@pytest.fixture(scope="module")
def running_robot():
    """A robot with a default localizer, `robot.node`, which all the tests of a module share."""
    from ros.harness import Graph
    from ros.robot import SIM_TIME, Robot

    with Graph(forks=True) as graph:
        robot = Robot(graph)
        robot.node = graph.start("localizer", SIM_TIME)
        yield robot


@pytest.fixture
def robot(running_robot):
    """That robot, found by the node itself and being tracked."""
    running_robot.wait_until_localized()
    running_robot.clear_history()
    return running_robot
