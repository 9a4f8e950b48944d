import json
import subprocess
import sys
from pathlib import Path

from probloc_ros.jit import get_cache_directory
from recordings import run_probloc

# A new process has loaded only the kernels that the command itself requests.
SCRIPT = """
import json, sys
from probloc_ros.cli.app import build_app

build_app()(["compile"], standalone_mode=False)
modules = [module for name, module in sys.modules.items() if name.startswith("probloc_ros.")]
kernels = [value for module in modules for value in vars(module).values() if hasattr(value, "py_func")]
kernels = [kernel for kernel in kernels if kernel.signatures]
print(json.dumps([(kernel.__module__, kernel.__name__) for kernel in kernels]))
"""


def test_compile_caches_every_commands_kernels_in_printed_directory():
    directory, kernels = subprocess.check_output([sys.executable, "-c", SCRIPT], text=True).splitlines()
    assert Path(directory) == get_cache_directory()
    cached_names = {path.name.partition("-")[0] for path in Path(directory).glob("*.nbc")}
    kernels = json.loads(kernels)
    assert {f"{module.rpartition('.')[2]}.{name}" for module, name in kernels} <= cached_names
    assert {"registration", "relocalization", "io"} <= {module.split(".")[1] for module, _ in kernels}
    # Cloud projection, check-map, update-map, goal inference and the simulator
    expected = "select_ranges evaluate_candidates _accumulate_scan _flood_fill _locate_points _clip_rays_to_discs"
    assert set(expected.split()) <= {name for _, name in kernels}


def test_compile_fails_if_cache_is_not_writable(tmp_path, monkeypatch):
    (tmp_path / "file").touch()  # Unlike a missing permission, this also stops root.
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "file"))
    result = run_probloc("compile")
    assert (result.status, result.out, result.err.count("\n")) == (1, "", 1)
    assert "cannot be written" in result.err
