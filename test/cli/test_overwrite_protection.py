"""No command removes or overwrites an input, or a file that it did not write."""

import errno
import subprocess
import sys

import pytest

from probloc_ros.errors import InputError
from probloc_ros.io.output_directory import open_output_directory
from probloc_ros.io.staging import write_atomically
from probloc_ros.io.trajectories import write_tum
from recordings import record_bag, run_probloc, simulate_drive


@pytest.fixture(scope="module")
def bag(tmp_path_factory):
    return record_bag(tmp_path_factory.mktemp("kept") / "drive", simulate_drive(1.0))


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


def run_replay(bag, out, *options):
    return run_probloc("replay", bag, "--out", out, "--initial-pose", *simulate_drive(1.0).start, *options)


def test_replay_keeps_input_bag_in_output_directory(bag, tmp_path):
    assert run_replay(bag, tmp_path, "--no-report", "--mcap").status == 0
    before = read_files(tmp_path)
    rejected = run_replay(tmp_path / "results.mcap", tmp_path, "--no-report", "--mcap")
    assert (rejected.status, "is an input" in rejected.err, read_files(tmp_path)) == (1, True, before)
    assert run_replay(tmp_path / "results.mcap", tmp_path, "--no-report").status == 0
    assert read_files(tmp_path)["results.mcap"] == before["results.mcap"]
    assert run_replay(bag, tmp_path, "--no-report").status == 0
    assert "results.mcap" not in read_files(tmp_path)  # Two runs never mix.


def test_replay_keeps_user_file_with_output_name(bag, tmp_path):
    (tmp_path / "path.png").write_text("mine")
    assert run_replay(bag, tmp_path, "--no-report").status == 0
    before = read_files(tmp_path)
    rejected = run_replay(bag, tmp_path)
    assert (rejected.status, "path.png: it was edited, or is not" in rejected.err, read_files(tmp_path)) == (
        1,
        True,
        before,
    )
    assert before["path.png"] == b"mine"


@pytest.mark.parametrize(
    ("command", "name"),
    [("demo --no-ros", "demo.png"), ("tutorial", "results.csv"), ("simulate", "map.yaml"), ("simulate", "truth.tum")],
)
def test_other_commands_refuse_to_overwrite_user_files(tmp_path, command, name):
    (tmp_path / name).write_text("mine")
    run = run_probloc(*command.split(), "--out", tmp_path)
    assert (run.status, name in run.err, read_files(tmp_path)) == (1, True, {name: b"mine"})


def test_evaluate_overwrites_only_its_own_json(tmp_path):
    write_tum(truth := tmp_path / "t.tum", simulate_drive().truth.stamps, simulate_drive().truth.poses)
    (tmp_path / "link.json").symlink_to(truth)
    (tmp_path / "notes.json").write_text('{"version": 1}')
    before = read_files(tmp_path)
    for name in before:
        run = run_probloc("evaluate", truth, "--truth", truth, "--json", tmp_path / name)
        assert (run.status, name in run.err, read_files(tmp_path)) == (1, True, before)
    (tmp_path / "scores.json").touch()  # as mktemp leaves it
    for _ in range(2):
        assert run_probloc("evaluate", truth, "--truth", truth, "--json", tmp_path / "scores.json").status == 0


def write_outputs(directory, text, *names, command="demo", fail=False):
    with open_output_directory(directory, command, []) as staging_directory:
        for name in names:
            (staging_directory / name).write_text(text)
        if fail:
            raise KeyboardInterrupt


def test_edited_or_foreign_outputs_are_kept(tmp_path):
    write_outputs(tmp_path, "first", "edited", "stale", "again")
    write_outputs(tmp_path, "first", "other", command="tutorial")
    (tmp_path / "edited").write_text("mine")
    for name in ("edited", "other"):
        with pytest.raises(InputError, match=f"overwrite .*{name}: "):
            write_outputs(tmp_path, "second", "again", name)
    write_outputs(tmp_path, "second", "again")
    files = {path.name: path.read_text() for path in tmp_path.glob("[!.]*")}
    assert files == {"edited": "mine", "other": "first", "again": "second"}


def test_interrupted_run_changes_nothing(tmp_path):
    write_outputs(tmp_path, "first", "kept", "old")
    before = read_files(tmp_path)
    for directory in (tmp_path, tmp_path / "new/deeper"):
        with pytest.raises(KeyboardInterrupt):
            write_outputs(directory, "second", "kept", fail=True)
    assert read_files(tmp_path) == before


STAGING_SCRIPT = """
import pathlib, sys
from probloc_ros.io.staging import write_atomically
with write_atomically(pathlib.Path(sys.argv[1])) as scratch:
    (scratch / "half").touch()
    print(flush=True)
    sys.stdin.read()
"""


def test_stale_staging_directory_is_deleted_but_live_one_is_kept(tmp_path):
    def run_and_list():
        with write_atomically(tmp_path):
            pass
        return [path.name for path in tmp_path.glob(".*/*")]

    with subprocess.Popen(
        [sys.executable, "-c", STAGING_SCRIPT, tmp_path], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as run:
        run.stdout.readline()
        assert run_and_list() == ["half"]
        run.kill()
    assert (run_and_list(), list(tmp_path.iterdir())) == ([], [])


def test_write_error_in_nested_staging_names_the_output_directory(tmp_path):
    with pytest.raises(InputError) as error, write_atomically(tmp_path) as outer, write_atomically(outer):
        raise OSError(errno.ENOSPC, "No space left on device")
    assert str(error.value).startswith(f"{tmp_path}: cannot write there (No space left on device)")
