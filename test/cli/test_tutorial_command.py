import csv
import json
import subprocess
import sys

import pytest
from PIL import Image

from probloc_ros.tutorial.algorithms import ALGORITHMS
from recordings import run_probloc


def run_tutorial(*arguments):
    command = [sys.executable, "-m", "probloc_ros", "tutorial", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


@pytest.fixture
def files(tmp_path):
    world, program = tmp_path / "world.json", tmp_path / "program.json"
    walls, box = [[0, 0], [7, 0], [7, 3], [4, 5], [0, 5], [0, 0]], [[3, 3], [4, 3], [4, 4], [3, 3]]
    world.write_text(json.dumps({"wall_verts": walls, "clutter_vert_groups": [box]}))
    controls = [{"ds": 1.5, "dhd": 0.2}] * 2
    program.write_text(json.dumps({"start_pose": {"p": [1.5, 1.5], "hd": 0}, "program_controls": controls}))
    return world, program


def test_tutorial_runs_all_algorithms_and_writes_all_figures(files, tmp_path):
    out = tmp_path / "out"
    result = run_tutorial("--out", out, "--world", files[0], "--program", files[1], "--runs", 1)
    assert (result.returncode, result.stderr) == (0, "")
    assert all(f"\n{name} " in result.stdout for name in ALGORITHMS)
    assert "Goal inference was skipped" in result.stdout
    with (out / "results.csv").open() as file:
        errors = {(row["algorithm"], row["dataset"]): float(row["error_m"]) for row in csv.DictReader(file)}
    assert len(errors) == 5 * len(ALGORITHMS)
    assert errors["grid", "low noise"] < 0.15 < errors["plain", "low noise"]
    assert len(list(out.glob("*.png"))) == 14
    frames = {}
    for file in out.glob("*.gif"):
        with Image.open(file) as animation:
            frames[file.stem] = animation.n_frames
    assert len(frames) == 8
    assert frames["data"] == frames["filter_plain"] == 3
    assert frames["filter_grid"] >= 3 * (1 + 4)


@pytest.mark.parametrize(
    ("options", "reason"),
    [(["--world", "w.json"], "--program"), (["--rooms", "r.json"], "--goals"), (["--program", "no.json"], "no.json")],
)
def test_invalid_input_prints_one_line_and_writes_nothing(options, reason, tmp_path):
    result = run_probloc("tutorial", "--out", tmp_path / "out", *options)
    assert result.status == 1
    assert reason in result.err
    assert result.err.count("\n") == 1
    assert not (tmp_path / "out").exists()
