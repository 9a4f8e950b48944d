"""The installed package works outside the checkout, and declares all of its dependencies."""

import ast
import os
import re
import shutil
import subprocess
import sys
from importlib.metadata import packages_distributions
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from probloc_ros.settings.simulator import SimulatorSettings
from probloc_ros.simulation.recording import record
from probloc_ros.simulation.run import Simulation

CHECKOUT = Path(__file__).resolve().parents[1]


def run_command(*command, **options):
    result = subprocess.run([str(argument) for argument in command], capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def run_pip(*arguments):
    run_command(sys.executable, "-m", "pip", *arguments, "--no-deps", "--disable-pip-version-check")


def build_wheel(directory):
    """Build a wheel from a copy of the checkout, because setuptools leaves artifacts in the source tree."""
    artifacts = shutil.ignore_patterns(".*", "*.egg-info", "__pycache__", "build", "install", "log", "out")
    run_pip("wheel", shutil.copytree(CHECKOUT, directory / "copy", ignore=artifacts), "--wheel-dir", directory)
    return next(directory.glob("*.whl"))


def get_repository_url(_):
    if not (CHECKOUT / ".git").exists():
        pytest.skip("not a git checkout")
    return f"git+{CHECKOUT.as_uri()}"


@pytest.mark.parametrize("source", [build_wheel, get_repository_url])
def test_installed_package_replays_bag(source, tmp_path):
    prefix = tmp_path / "prefix"
    run_pip("install", source(tmp_path), "--prefix", prefix, "--ignore-installed", "--no-compile")
    [package], [probloc] = prefix.glob("**/*-packages/probloc_ros"), prefix.glob("**/bin/probloc")
    environment = os.environ | {"PYTHONPATH": str(package.parent)}
    run_options = {"cwd": tmp_path, "env": environment}

    find_share = "from probloc_ros.resources import share_path; print(share_path(''))"
    share = Path(run_command(sys.executable, "-c", find_share, **run_options).strip())
    assert share.is_relative_to(prefix)
    for data_file in ("maps/office.json", "config/probloc.yaml", "config/probloc.rviz", "launch/nav2.launch.py"):
        assert (share / data_file).is_file()
    assert "simulator node" in run_command(probloc.with_name("simulator"), "--help", **run_options)

    simulation = Simulation(SimulatorSettings(duration=3.0))
    record(simulation, tmp_path)
    start = simulation.initial_pose
    run_command(probloc, "replay", "bag", "--map", "map.yaml", "--initial-pose", *start, "--out", "out", **run_options)
    estimate, truth = (np.loadtxt(tmp_path / name)[-1, :3] for name in ("out/trajectory.tum", "truth.tum"))
    assert estimate == pytest.approx(truth, abs=0.05)
    assert (tmp_path / "out/report.html").is_file()


def find_imported_packages():
    for path in (*CHECKOUT.glob("src/**/*.py"), *CHECKOUT.glob("launch/*.py")):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                yield from (alias.name.split(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield node.module.split(".")[0]


def test_every_import_is_a_declared_dependency():
    from_ros = {
        entry.text.removesuffix("_py") for entry in ElementTree.parse(CHECKOUT / "package.xml").iter("exec_depend")
    }
    from_pip = set(re.findall(r"^[\w.-]+", (CHECKOUT / "requirements.txt").read_text(), re.MULTILINE))
    optional = {"distributed", "compression", "backports"}  # an extra; in Python 3.14's standard library; its backport
    providers = packages_distributions()
    undeclared = (
        set(find_imported_packages()) - sys.stdlib_module_names - from_ros - from_pip - optional - {"probloc_ros"}
    )
    assert not {name for name in undeclared if from_pip.isdisjoint(map(str.lower, providers.get(name, ())))}
