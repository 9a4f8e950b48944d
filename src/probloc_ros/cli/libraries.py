"""Selection of the Python interpreter that has the dependencies, and installation hints if none does.

A plain `colcon build` writes the system interpreter into the executables, whereas the pip dependencies are in the
workspace's virtual environment.
"""

import os
import sys
from importlib.util import find_spec
from pathlib import Path
from shlex import join
from xml.etree import ElementTree

from probloc_ros.resources import share_path

_VENV_NAMES = ("venv", ".venv")  # directories in the workspace
_SENTINEL_PACKAGE = "rosbags"  # Available only from pip, so its presence implies that requirements.txt is installed.


def reexec_in_workspace_venv() -> None:
    """Re-execute this program in the workspace's venv, unless it already runs in a venv with the dependencies."""
    if (_is_in_venv() and find_spec(_SENTINEL_PACKAGE)) or not (workspace := _find_workspace()):
        return
    for venv in (workspace / name for name in _VENV_NAMES):
        python = venv / "bin/python"
        has_libraries = any(venv.glob(f"lib/python{sys.version_info[0]}.{sys.version_info[1]}/*/{_SENTINEL_PACKAGE}"))
        if has_libraries and python.exists() and venv.resolve() != Path(sys.prefix).resolve():
            os.execv(python, [str(python), *sys.argv])


def format_install_hint(error: ModuleNotFoundError) -> str:
    """Return one line that names the missing module of `error` and the command that installs it."""
    name = (error.name or str(error)).partition(".")[0]
    workspace = _find_workspace()
    ros_dependencies = {entry.text for entry in ElementTree.parse(share_path("package.xml")).iter("exec_depend")}
    if name in ros_dependencies:
        return f"the ROS package {name} is missing. In the workspace, run: rosdep install --from-paths src --ignore-src"
    install = ["-m", "pip", "install", "-r", str(share_path("requirements.txt"))]
    if workspace and sys.version_info < (3, 13):
        install.append("numpy<2")  # The ROS messages for these Python versions were compiled against NumPy 1.
    if _is_in_venv() or not workspace:
        return f"the library {name} is missing. Run: {join([sys.executable, *install])}"
    venv = workspace / _VENV_NAMES[0]
    commands = (
        [sys.executable, "-m", "venv", "--system-site-packages", str(venv)],
        ["touch", str(venv / "COLCON_IGNORE")],
        [str(venv / "bin/python"), *install],
    )
    return f"the library {name} is missing. Run: {' && '.join(map(join, commands))}"


def _is_in_venv() -> bool:
    return sys.prefix != sys.base_prefix


def _find_workspace() -> Path | None:
    """Return the parent of the colcon install space that contains this executable, or None."""
    directories = Path(sys.argv[0]).absolute().parents
    return next(
        (directory.parent for directory in directories if (directory / ".colcon_install_layout").is_file()), None
    )
