from array import array

import numpy as np
import pytest

from probloc_ros.io.results import COLUMNS, Results
from probloc_ros.report.events import find_events
from probloc_ros.report.overview import Overview


def build_results(states=(), jump=0.0, moved=(), slip=(), relocate=()):
    """Return 30 s of driving along x, with the first scan at 0.4 s. The pose jumps by `jump` m at row 105."""
    table = dict.fromkeys(COLUMNS, np.zeros(300))
    rows = np.arange(300)
    table |= {"stamp": rows / 10, "time": 0.4 + rows / 10, "odom_x": rows / 20, "x": rows / 20 + jump * (rows >= 105)}
    table["moved"] = np.isin(rows, moved)
    state_by_row = {row: state for state, interval in dict(states).items() for row in interval}
    words = [
        (state_by_row.get(row, "tracking"), "slip" * (row in slip), "relocate" * (row in relocate)) for row in rows
    ]
    return Results.from_rows(array("d", np.column_stack(list(table.values())).ravel()), words)


INTERRUPTION = {"lost": range(100, 105), "ambiguous": range(105, 120)}


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (
            {"states": INTERRUPTION, "jump": 8, "moved": [100], "slip": [100], "relocate": [105, 110]},
            [("Kidnapped", "Found 8.0 m away after 2.0 s")],
        ),
        ({"states": INTERRUPTION, "jump": 8, "relocate": [105]}, [("Relocalized", "Confirmed 8.0 m away after 2.0 s")]),
        ({"states": INTERRUPTION, "moved": [100], "relocate": [105]}, [("Lost for 2.0 s", "No pose fit the scans")]),
        (
            {"states": {"lost": range(100, 300)}, "moved": [100]},
            [("Lost until the end", "No pose was confirmed again")],
        ),
        ({"slip": range(100, 120)}, [("Wheel slip", "The scans contradicted the wheel odometry")]),
        ({"moved": [100]}, []),
    ],
)
def test_incident_is_one_event_named_by_its_outcome(arguments, expected):
    found, *events = find_events(build_results(**arguments))
    assert (found.title, [(event.title, event.detail) for event in events]) == ("Found", expected)
    assert all(event.row == 100 for event in events)


def test_second_kidnap_during_the_search_has_its_own_event():
    results = build_results({"ambiguous": range(100, 220)}, jump=8, moved=[100, 200], relocate=[105, 200])
    results["x"][200:] += 6
    assert [(event.row, event.detail) for event in find_events(results) if event.kind == "kidnap"] == [
        (100, "Not found before the next kidnap"),
        (200, "Found 6.0 m away after 2.0 s"),
    ]


def test_no_cause_is_reported_before_the_first_confirmed_pose():
    results = build_results({"ambiguous": range(127)}, jump=8, moved=[50], slip=[20, 80], relocate=[105])
    assert [(event.row, event.title) for event in find_events(results)] == [(127, "Found")]
    assert results["time"][127] == pytest.approx(12.7)
    assert "First found after 12.7 s." in Overview.from_results(results).verdict()
