"""Shared fixtures, the number of workers, and a hook that turns unexpected skips into failures in CI."""

import os
import re
import runpy
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).resolve().parents[1]
ROS_WHEELS_EXIST = runpy.run_path(str(CHECKOUT / "tools/ros_wheels.py"))["EXIST"]
# The skip reasons that CI accepts: data kept outside the repository, and the parts of ROS that have no wheels.
ALLOWED_SKIP_REASONS = re.compile(r"reference data|tf2_ros|launch_testing|launch_ros")


@pytest.fixture(scope="session")
def shared():
    """Return the directory of real bags, maps and parameter files next to the checkout."""
    directory = CHECKOUT.parent / "shared"
    if not (directory / "data").is_dir():
        pytest.skip(f"no reference data in {directory}")
    return directory


@pytest.hookimpl(optionalhook=True, tryfirst=True)
def pytest_xdist_auto_num_workers():
    """Use one worker more than there are cores, because the nodes' tests often wait in real time."""
    return 1 + (len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count())


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    fail_unexpected_skip((yield).get_result())


@pytest.hookimpl(hookwrapper=True)
def pytest_make_collect_report():
    fail_unexpected_skip((yield).get_result())


def fail_unexpected_skip(report):
    if os.environ.get("CI") and ROS_WHEELS_EXIST and report.skipped and not hasattr(report, "wasxfail"):
        reason = report.longrepr[2]
        if not ALLOWED_SKIP_REASONS.search(reason):
            report.outcome, report.longrepr = "failed", f"CI must run this test. {reason}"
