"""Result tables of the node, the command line, goal inference and the tutorial, with their targets.

The imports are local, because one benchmark needs ROS and another needs a small parent process.
"""

from importlib.util import find_spec
from pathlib import Path

from benchmarks.tables import CHECKOUT, Row, Table, check_at_least, check_at_most

_NO_ROS: Table = [{"Figure": "The node is not measured, since rclpy is not installed."}]
_NODE_METRICS = {
    "cpu_percent": ("CPU while driving, % of a core", None),
    "empty_node_cpu_percent": ("CPU of an empty rclpy node, %", None),
    "cpu_ratio": ("Ratio of the two", 1),
    "memory_mb": ("Peak memory, MB", 250),
    "latency_median_ms": ("Scan in to pose out while tracking: median, ms", 3),
    "latency_p99_ms": ("With a kidnap every 5 s: 99th percentile, ms", 30),
    "latency_max_ms": ("With a kidnap every 5 s: worst, ms", None),
    "publish_2000_particles_ms": ("Publishing 2000 particles as a PoseArray, ms", 2),
    "publish_2000_particle_cloud_ms": ("Publishing 2000 particles as a ParticleCloud, ms", 2),
    "warm_start_s": ("Start to first pose, warm cache, s", 3),
    "cold_start_s": ("Start to first pose, cold cache, s", 30),
}


def build_node_table() -> Table:
    """Measure the whole node over DDS."""
    if not find_spec("rclpy"):
        return _NO_ROS
    from benchmarks.node_speed import measure_node

    metrics = measure_node()
    return [_make_row(name, metrics[key], max_value) for key, (name, max_value) in _NODE_METRICS.items()]


def build_node_baseline_table(baseline: Path) -> Table:
    """Measure the node's CPU and memory against the checkout `baseline`."""
    if not find_spec("rclpy"):
        return _NO_ROS
    from benchmarks.node_speed import compare_with_baseline

    current, previous = compare_with_baseline(baseline)
    return [_make_ratio_row(name, current[name], previous[name], 1) for name in current]


def build_start_baseline_table(baseline: Path) -> Table:
    """Measure the node's start from an empty kernel cache against the checkout `baseline`."""
    if not find_spec("rclpy"):
        return _NO_ROS
    from benchmarks.node_speed import measure_cold_start

    (first_pose, compiled), (previous_first_pose, previous_compiled) = map(measure_cold_start, (CHECKOUT, baseline))
    return [
        _make_ratio_row("Empty cache to the first pose, s", first_pose, previous_first_pose, 0.5),
        _make_ratio_row("Empty cache to `localized`, s", compiled, previous_compiled),
    ]


def build_node_cloud_table() -> Table:
    """Measure the whole node on large point clouds."""
    if not find_spec("rclpy"):
        return _NO_ROS
    from benchmarks.node_clouds import measure_cloud_node

    metrics = measure_cloud_node()
    return [_make_row(name, metrics[key]) for key, (name, _) in _NODE_METRICS.items() if key in metrics]


def build_replay_table() -> Table:
    """Measure `probloc replay` and `probloc --help` as whole processes."""
    from benchmarks.replay_speed import measure_help, measure_replays

    rows = [
        {
            "Command": f"`probloc replay`, {bag.recording_s / 60:.0f} minutes",
            "Seconds": bag.with_report_s,
            "Without the report": bag.replay_s,
            "Peak memory, MB": bag.with_report_peak_mb,
        }
        for bag in measure_replays()
    ]
    seconds = measure_help()
    return [*rows, {"Command": "`probloc --help`", "Seconds": seconds, "Goal": check_at_most(seconds, 0.3)}]


def build_goal_table() -> Table:
    """Measure the update time of goal inference."""
    from benchmarks.goal_inference import measure_goal_inference

    metrics = measure_goal_inference()
    return [
        _make_row("Update: median, ms", metrics.median_update_ms, 1),
        _make_row("Update: 99th percentile, ms", metrics.p99_update_ms, 1),
    ]


def build_tutorial_table() -> Table:
    """Measure the tutorial's grid filter against a NumPy implementation."""
    from benchmarks.tutorial_grid import measure_grid_filters

    timing = measure_grid_filters()
    ratio = timing.numpy_ms / timing.probloc_ms
    speedup_columns = {"Times faster": ratio, "Goal": check_at_least(ratio, 20)}
    return [
        {"Version": "probloc", "Time, ms": timing.probloc_ms, "Error, cm": timing.probloc_error_cm, **speedup_columns},
        {"Version": "Plain NumPy", "Time, ms": timing.numpy_ms, "Error, cm": timing.numpy_error_cm},
    ]


def _make_ratio_row(name: str, current: float, previous: float, max_ratio: float | None = None) -> Row:
    row: Row = {"Figure": name, "This checkout": current, "Baseline": previous, "Ratio": current / previous}
    return row | ({"Goal": check_at_most(current / previous, max_ratio)} if max_ratio else {})


def _make_row(name: str, value: float, max_value: float | None = None) -> Row:
    return {"Figure": name, "Measured": value, "Goal": max_value and check_at_most(value, max_value)}
