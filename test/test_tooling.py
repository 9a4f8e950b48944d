"""`make setup` reports missing packages, and CI fails on a skipped ROS test."""

import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).resolve().parents[1]
ROS_WHEELS_EXIST = runpy.run_path(str(CHECKOUT / "tools/ros_wheels.py"))["EXIST"]
pytestmark = pytest.mark.skipif(not ROS_WHEELS_EXIST, reason="no ROS wheels for this machine")


@pytest.mark.parametrize(("python", "missing"), [(sys.executable, "g++ cmake"), ("python3", "python3")])
def test_setup_reports_missing_system_packages(python, missing, tmp_path):
    (tmp_path / "dirname").symlink_to(shutil.which("dirname"))
    environment = os.environ | {"PATH": str(tmp_path), "PYTHON": python}
    result = subprocess.run(
        ["/bin/sh", CHECKOUT / "tools/setup.sh"], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert result.returncode == 1
    assert f"sudo apt install {missing}" in result.stderr
    assert not (tmp_path / ".venv").exists()


def test_unexpected_skip_fails_in_ci(tmp_path):
    (tmp_path / "test_module.py").write_text("import pytest\npytest.skip('no rclpy', allow_module_level=True)")
    (tmp_path / "test_functions.py").write_text(
        "import pytest\ndef test_unexpected(): pytest.skip('no rclpy')\ndef test_allowed(): pytest.skip('no tf2_ros')"
    )
    environment = os.environ | {
        "CI": "true",
        "PYTHONPATH": str(CHECKOUT / "test"),
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    }
    environment.pop("PYTEST_ADDOPTS", None)  # colcon's options are for the outer run.
    command = [sys.executable, "-m", "pytest", "-p", "conftest", "--continue-on-collection-errors"]
    result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert "1 failed, 1 skipped, 1 error" in result.stdout
