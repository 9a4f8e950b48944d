"""CLI start-up: option parsing, interpreter selection and installation hints."""

import os
import shlex
import subprocess
import sys
import venv
from importlib.util import find_spec
from pathlib import Path

import pytest

import probloc_ros
from probloc_ros.cli.options import resolve_settings
from probloc_ros.errors import InputError

SOURCE = Path(probloc_ros.__file__).parents[1]


def test_version_matches_package_xml():
    result = subprocess.run([sys.executable, "-m", "probloc_ros", "--version"], capture_output=True, text=True)
    name, version = result.stdout.split()
    assert (result.returncode, name) == (0, "probloc")
    assert f"<version>{version}</version>" in (Path(__file__).parents[2] / "package.xml").read_text()


@pytest.mark.parametrize("text", ["=2,4", "=[2, 4]", ":=[2,4]", "= [ 2, '4' ]"])
def test_list_accepts_docs_and_ros_syntax(text):
    assert resolve_settings(None, [f"backtrack_schedule{text}"]).backtrack_schedule == (2, 4)


def test_empty_and_quoted_lists_parse_and_unclosed_list_is_rejected():
    settings = resolve_settings(None, ["remedies=[]", 'extra_scan_topics=["/rear"]', "map_file='a, b.yaml'"])
    assert (settings.remedies, settings.extra_scan_topics, settings.map_file) == ((), ("/rear",), "a, b.yaml")
    with pytest.raises(InputError, match="open bracket"):
        resolve_settings(None, ["backtrack_schedule=[2, 4"])


def test_redirected_output_announces_compilation_only_on_a_cache_miss(tmp_path):
    program = "from probloc_ros.cli.terminal import announce_compiling as announce; announce(); "
    program += "from probloc_ros.geometry.se2 import wrap_angle; wrap_angle(1.0)"
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    runs = [subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True) for _ in range(2)]
    assert [run.stderr.count(b"Compiling kernels") for run in runs] == [1, 0]


@pytest.fixture
def executable(tmp_path):
    """Return an executable at the path where a plain `colcon build` installs it."""
    path = tmp_path / "my ws/install/probloc_ros/lib/probloc_ros/localizer"
    path.parent.mkdir(parents=True)
    path.write_text("from probloc_ros.cli.executables import localizer\nlocalizer()")
    (tmp_path / "my ws/install/.colcon_install_layout").write_text("isolated")
    return path


def run_without_site_packages(executable):
    command = [sys._base_executable, "-S", executable, "--help"]
    return subprocess.run(command, env={"PYTHONPATH": str(SOURCE)}, capture_output=True, text=True, timeout=60)


def test_executable_reexecutes_in_workspace_venv(executable):
    environment = executable.parents[4] / "venv"
    venv.create(environment, symlinks=True)
    [packages] = environment.glob("lib/*/site-packages")
    (packages / "rosbags").symlink_to(Path(find_spec("rosbags").submodule_search_locations[0]))
    (packages / "the_rest.pth").write_text("\n".join(sys.path))
    result = run_without_site_packages(executable)
    assert result.returncode == 0, result.stderr
    assert "Run the localizer node" in result.stdout


def test_missing_library_prints_install_command(executable):
    result = run_without_site_packages(executable)
    [line] = result.stderr.splitlines()
    assert result.returncode == 1
    assert "the library typer is missing" in line
    arguments = shlex.split(line.partition("Run: ")[2])
    assert str(executable.parents[4] / "venv") in arguments
    assert "numba" in Path(arguments[arguments.index("-r") + 1]).read_text()
