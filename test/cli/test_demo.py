import re
import shlex
import sys
from pathlib import Path

import pytest
from PIL import Image

from recordings import run_probloc


@pytest.fixture
def directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def assert_reports_success(output, directory):
    centimetres, poses = re.search(r"truth: ([\d.]+) cm RMS .* over (\d+) poses", output).groups()
    assert 0 < float(centimetres) < 5
    assert int(poses) > 30
    assert output.count("Driving: ") >= 3
    assert Image.open(directory / "demo.png").width > 500


def test_demo_runs_two_nodes_and_exits():
    pytest.importorskip("rclpy")
    from ros.harness import Graph

    with Graph() as graph:
        demo = graph.run(sys.executable, "-m", "probloc_ros", "demo", "--duration", 12, "--out", graph.directory)
        graph.wait_until(lambda: {"simulator", "localizer"} <= set(graph.probe.get_node_names()))
        children = Path(f"/proc/{demo.popen.pid}/task/{demo.popen.pid}/children").read_text().split()
        assert len(children) == 2
        assert demo.wait() == 0, demo.log
        assert_reports_success(demo.log, graph.directory)
        assert not any(Path("/proc", child).exists() for child in children)


def test_demo_runs_without_ros(directory):
    assert_reports_success(run_probloc("demo", "--no-ros", "--scenario", "clutter").out, directory / "out")


def test_simulate_prints_working_replay_command(directory):
    result = run_probloc("simulate", "--out", "my run", "--duration", "3", "--set", "start=3,8,-1")
    assert "Wrote 30 scans" in result.out
    assert (directory / "my run/truth.tum").read_text().split()[1:3] == ["3.000000", "8.000000"]
    replayed = run_probloc(*shlex.split(result.out.partition("Next: probloc")[2]), "--no-report", "--out", "o")
    assert (directory / "o/poses.csv").read_text().count("tracking") > 25, replayed.err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["--scenario", "kidnapped"], "one of low_noise"), (["--set", "driver=cmd_vel"], "Only the simulator node")],
)
def test_invalid_input_prints_one_line_and_writes_nothing(directory, arguments, message):
    result = run_probloc("simulate", "--out", "run", *arguments)
    assert (result.status, result.err.count("\n"), list(directory.iterdir())) == (1, 1, [])
    assert message in result.err
