"""The benchmarks run against the library, and their own checks can fail. No test asserts on a time."""

import json
import re
import sys
from pathlib import Path
from pkgutil import resolve_name

import numpy as np
import pytest

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from benchmarks import (
    ablation,
    cases,
    map_check,
    peers,
    probabilities,
    robustness,
    runs,
    scoring,
    tables,
    threads,
    update,
)
from benchmarks.__main__ import BENCHMARKS
from benchmarks.halls import build_halls_map, simulate_scans

from probloc_ros import PreparedMap, Simulation, SimulatorSettings, record

DOCS = "".join(page.read_text("utf-8") for page in tables.PAGES)


@pytest.fixture(scope="module")
def prepared():
    return PreparedMap(build_halls_map())


def test_benchmark_targets_resolve_and_cover_docs_tables():
    targets = [target for benchmark in BENCHMARKS.values() for target in (benchmark.measure, benchmark.draw) if target]
    assert all(callable(resolve_name(f"benchmarks.{target}")) for target in targets)
    assert set(re.findall(r"<!-- measured: (\w+) -->", DOCS)) < set(BENCHMARKS)


def test_map_check_predicts_which_cold_starts_need_a_drive():
    (office, ring, _), _, constraints = map_check.build_tables(("office", "ring"), drive_count=1)
    assert max(office["Predicted, m"], office["Measured, m"]) < 3 < min(ring["Predicted, m"], ring["Measured, m"])
    assert constraints[1]["Median error along, cm"] > 3 * constraints[1]["Across, cm"]


def test_numpy_scoring_matches_kernel():
    assert scoring.compare_with_numpy(50, 60)["Particles x beams"] == "50 x 60"  # It raises if the two disagree.


def test_an_update_is_timed_only_with_its_counts_pinned(prepared):
    run = simulate_scans(prepared.source, 60, scans=6)
    assert update.time_update(prepared, run, particles=200) > 0
    with pytest.raises(AssertionError):
        update.time_update(prepared, run, particles=200, beams=30)


def test_a_search_is_timed_to_its_end(prepared):
    scan = simulate_scans(prepared.source, 60, scans=1)[0]
    assert min(threads.time_search(prepared, scan, 2), threads.time_first_pose(prepared, scan, 2)) > 0


def test_a_kidnap_without_the_search_shows_in_the_figures():
    run = runs.simulate_run("kidnap", world="office", map_kind="exact", duration=4.0, kidnap_period=2.0)
    found, lost = run.localize(), run.localize(remedies=())
    assert ablation.compute_metrics(lost)[0] > 5 * ablation.compute_metrics(found)[0]
    row = robustness.summarize_scenario(
        "kidnap", [robustness.RunOutcome(trial.compute_scores(), 0) for trial in (found, lost)]
    )
    assert row["Seeds that end off"] == 1


def test_only_a_consistent_difference_is_marked():
    values = np.array([[1.0, 2.0, 0.5, 0.0], [2.0, 3.1, 1.4, 4.0], [3.0, 3.9, 2.5, 3.5]])
    cells = ablation.format_means(values[:, [0, 1, 2, 3, 0, 0]])
    assert list(cells.values()) == ["2.0", "3.0 ▲", "1.5 ▼", "2.5", "2.0", "2.0"]


@pytest.mark.parametrize(
    "table",
    [
        peers.build_headline_table,
        peers.build_error_table,
        peers.build_site_table,
        peers.build_kidnap_table,
        peers.build_cpu_table,
        peers.build_lama_table,
    ],
)
def test_docs_contain_recorded_peer_comparison(table):
    assert tables.format_markdown(table()) in DOCS


def test_a_confident_pose_in_the_wrong_place_counts_against_its_probability():
    run = runs.simulate_run("low_noise", world="office", map_kind="exact", duration=2.0)
    shifted = [
        (observation, truth._replace(x=truth.x + (index >= 15))) for index, (observation, truth) in enumerate(run.steps)
    ]
    outcomes = probabilities.evaluate_trial(run._replace(steps=shifted).localize())
    assert probabilities.format_wrong_intervals(outcomes) == "1.5 to 1.9 s"
    assert probabilities.count_wrong_poses("office", [outcomes])["Wrong"] == 5
    rows = probabilities.build_reliability_table([outcomes])
    assert sum(row["Poses"] * float(row["Right, %"]) for row in rows) == pytest.approx(1500, abs=1)


def test_ablation_reads_case_directory(tmp_path):
    simulation = Simulation(SimulatorSettings("kidnap", duration=7.0, kidnap_period=3.6, scan_rate=5.0, rays=180))
    record(simulation, tmp_path / "lab")
    (tmp_path / "lab/case.json").write_text(json.dumps({"initial_pose": simulation.initial_pose}))
    [case] = cases.find_cases([tmp_path])
    errors = dict(zip(ablation.DISABLED_REMEDIES, ablation.run_recording(case), strict=True))
    assert errors["All on"] < 5 < 100 < errors["No search"]


def test_replace_section_keeps_other_sections(tmp_path):
    page, section = tmp_path / "page.md", "<!-- measured: {} -->\n{}<!-- end -->\n".format
    page.write_text(section("a", "") + section("b", "kept\n"))
    tables.replace_section(page, "a", "old\n")
    tables.replace_section(page, "a", tables.format_markdown([{"x": 0.01234}, {"x": 1234.5, "y": 7}]))
    expected = "| x     | y   |\n| ----- | --- |\n| 0.012 |     |\n| 1234  | 7   |\n"
    assert page.read_text() == section("a", expected) + section("b", "kept\n")
