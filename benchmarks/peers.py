"""The recorded comparison with LaMa, nav2_amcl and Beluga, as tables and as a plot."""

from benchmarks.tables import IMAGES, Table, format_value, load_peer_results

Metrics = dict[str, float]
_DEFAULT_CONFIGURATIONS = {
    "probloc": "probloc",
    "lama stock": "LaMa",
    "nav2 stock": "nav2_amcl",
    "beluga stock": "Beluga",
}
_NAMES = {name.split()[0]: label for name, label in _DEFAULT_CONFIGURATIONS.items()}
_STYLES = {"nav2": ("#0072b2", "s"), "beluga": ("#009e73", "^"), "lama": ("#8a3ffc", "D"), "probloc": ("#d55e00", "o")}
_LAMA_METRICS = ("rmse_cm", "RMSE, cm"), ("cpu_ms_per_s", "CPU, ms/s")
_HEADLINES = (
    ("Error on a real log (Intel Research Lab), cm", "real-intel", "rmse_cm"),
    ("Filter CPU for it, ms per second", "real-intel", "cpu_ms_per_s"),
    ("Error on a real map from another day (Wean Hall), cm", "wean3", "rmse_cm"),
    ("Error of a real TurtleBot on an architect's plan, cm", "rotunda", "rmse_cm"),
    ("Error on the Intel log with half of its map corrupted, cm", "intel-stale", "rmse_cm"),
    ("Error in a simulated office, cm", "sim-office", "rmse_cm"),
    ("Filter CPU for it, ms per second", "sim-office", "cpu_ms_per_s"),
    ("Error among 25 simulated people, cm", "sim-crowd", "rmse_cm"),
    ("Found after a kidnap, on the Intel log, %", "real-intel-kidnap", "found"),
)


def select_recordings(group: str, metric: str) -> dict[str, dict[str, Metrics]]:
    """Return the recordings in `group` that have `metric`, with all CPU times scaled to one machine."""
    stored = load_peer_results()
    selected = {name: runs for name, runs in stored[group].items() if metric in runs["probloc"]}
    for runs in selected.values():
        for name, metrics in runs.items():
            if _is_scaled(name) and "cpu_ms_per_s" in metrics:
                metrics["cpu_ms_per_s"] *= stored["time_scale"]
    return selected


def compare_with_peers(group: str, metric: str, sign: int = 1) -> Table:
    """Return one row per recording. The best peer has the minimum `sign * metric` over all of its configurations."""
    rows = []
    for recording, runs in select_recordings(group, metric).items():
        best = min(sorted(runs.keys() - {"probloc"}), key=lambda name: sign * runs[name][metric])
        localizer, setting = best.split()
        default_results = {label: runs[name][metric] for name, label in _DEFAULT_CONFIGURATIONS.items()}
        tuned = f"{format_value(runs[best][metric])} ({_NAMES[localizer]}, {setting})"
        rows.append({"Recording": recording, **default_results, "Best peer, any setting": tuned})
    return rows


def build_error_table() -> Table:
    """Return the RMSE on accurate maps."""
    return compare_with_peers("cases", "rmse_cm")


def build_site_table() -> Table:
    """Return the RMSE on outdated or inaccurate maps."""
    rows = zip(compare_with_peers("sites", "rmse_cm"), load_peer_results()["sites"].values(), strict=True)
    return [row | {"probloc: wrong while `tracking`, %": runs["probloc"]["wrong"]} for row, runs in rows]


def build_kidnap_table() -> Table:
    """Return the success rates of global localization and kidnap recovery."""
    return compare_with_peers("cases", "found", -1)


def build_cpu_table() -> Table:
    """Return the filter CPU times."""
    columns = {"probloc": "probloc", "lama stock": "LaMa", "lama every": "LaMa, every scan"} | _DEFAULT_CONFIGURATIONS
    return [
        {
            "Recording": recording,
            **{label: _format_cell(name, runs, "cpu_ms_per_s") for name, label in columns.items()},
            "probloc: 99th percentile of a scan, ms": runs["probloc"]["p99_ms"],
        }
        for recording, runs in select_recordings("cases", "cpu_ms_per_s").items()
    ]


def build_lama_table() -> Table:
    """Return the errors and CPU times on the recordings of which only LaMa's are known."""
    labels = {"probloc": "probloc", "lama stock": "LaMa", "lama every": "LaMa, every scan"}
    columns = [(f"{title}: {label}", name, metric) for metric, title in _LAMA_METRICS for name, label in labels.items()]
    return [
        {"Recording": recording, **{column: runs[name][metric] for column, name, metric in columns}}
        for recording, runs in select_recordings("lama", "rmse_cm").items()
    ]


def build_headline_table() -> Table:
    """Return the README's table, with the best value of each row in bold."""
    all_recordings = select_recordings("cases", "cpu_ms_per_s") | select_recordings("sites", "rmse_cm")
    rows = []
    for title, recording, metric in _HEADLINES:
        runs = all_recordings[recording]
        best = (max if metric == "found" else min)(runs[name][metric] for name in _DEFAULT_CONFIGURATIONS)
        cells = {
            label: ("**{}**" if runs[name][metric] == best else "{}").format(_format_cell(name, runs, metric))
            for name, label in _DEFAULT_CONFIGURATIONS.items()
        }
        rows.append({"": title, **cells})
    return rows


def plot_error_against_cpu(_: Table) -> None:
    """Plot error against CPU time, with one panel per recording."""
    from matplotlib.figure import Figure
    from matplotlib.ticker import FormatStrFormatter

    figure = Figure((12, 5.8), layout="constrained")
    panels = figure.subplots(2, 5, sharex=True, sharey=True)
    for axes, (recording, runs) in zip(panels.flat, select_recordings("cases", "rmse_cm").items(), strict=True):
        for name, metrics in sorted(runs.items()):
            localizer = name.split()[0]
            colour, marker = _STYLES[localizer]
            label = f"{_NAMES[localizer]}, {'defaults' if name in _DEFAULT_CONFIGURATIONS else 'tuned'}"
            style = {
                "color": colour,
                "markerfacecolor": colour if name in _DEFAULT_CONFIGURATIONS else "none",
                "markersize": 7,
            }
            axes.loglog(metrics["cpu_ms_per_s"], metrics["rmse_cm"], marker, label=label, **style)
        axes.set_title(recording, fontsize="medium")
        axes.grid(color="0.9")
        for axis in axes.xaxis, axes.yaxis:
            axis.set_major_formatter(FormatStrFormatter("%g"))
    legend = dict(sorted(zip(*axes.get_legend_handles_labels()[::-1], strict=True), key=lambda entry: entry[0]))
    figure.legend(legend.values(), legend, loc="outside upper center", ncols=7, frameon=False, columnspacing=1.0)
    figure.supxlabel("Filter CPU, ms per second of recording (scaled to LaMa's machine)", fontsize="medium")
    figure.supylabel("Position RMSE, cm", fontsize="medium")
    figure.savefig(IMAGES / "error_against_cpu.png", dpi=110)


def _is_scaled(name: str) -> bool:
    """Return whether the stored times of the configuration `name` need `time_scale`."""
    return name.startswith(("nav2", "beluga"))


def _format_cell(name: str, runs: dict[str, Metrics], metric: str) -> str:
    return "≈ " * (metric == "cpu_ms_per_s" and _is_scaled(name)) + format_value(runs[name][metric])
