import numpy as np
import pytest

from probloc_ros.calibration.clock_selection import ClockSelector
from probloc_ros.calibration.delay import estimate_delay

SCANS = 100 + np.arange(40) / 10
PERIODIC = 100.003 + np.arange(200) / 50
JITTER = np.random.default_rng(0).uniform(0, 0.005, 200)


def bunch_stamps(stamps, period):
    return period * np.ceil(stamps / period) + 0.001 * (stamps - stamps[0])


@pytest.mark.parametrize(
    ("odometry", "scans", "trusts_scans"),
    [
        pytest.param(PERIODIC, SCANS, False, id="periodic"),
        pytest.param(PERIODIC + JITTER, SCANS, False, id="jitter"),
        pytest.param(PERIODIC[JITTER > 0.001], SCANS, False, id="dropped messages"),
        pytest.param(100 + np.arange(80) / 20, SCANS, False, id="simulator at twice the scan rate"),
        pytest.param(bunch_stamps(PERIODIC, 0.2), SCANS, True, id="odometry in bursts"),
        pytest.param(PERIODIC, bunch_stamps(SCANS, 0.3), False, id="scans in bursts"),
        pytest.param(SCANS, SCANS, True, id="the scans' stamps"),
        pytest.param([], SCANS, False, id="no odometry"),
    ],
)
def test_scans_are_trusted_only_if_the_odometry_has_no_clock(odometry, scans, trusts_scans):
    selector = ClockSelector(list(odometry))
    for stamp in scans:
        selector.add_scan_stamp(stamp)
    assert selector.max_time_offset == (-np.inf if trusts_scans else np.inf)


@pytest.mark.parametrize(("arrival_delay", "expected"), [(0.2, 0.24), (-0.3, 0.02)])
def test_scan_is_never_moved_to_after_its_arrival_but_may_always_be_moved_earlier(arrival_delay, expected):
    selector = ClockSelector(list(PERIODIC))
    for stamp in SCANS:
        selector.arrival_delays.append(arrival_delay)
        selector.add_scan_stamp(stamp)
    assert selector.max_time_offset == pytest.approx(expected)


TIMES = np.arange(0, 40, 0.1)
HEADINGS = np.cumsum(np.repeat(np.random.default_rng(0).normal(0, 0.06, 40), 10))


@pytest.mark.parametrize("delay", [-1.23, 0.5, 2.5])
def test_delay_is_measured_from_the_turns(delay):
    assert estimate_delay(TIMES[::4], HEADINGS[::4], TIMES + delay, HEADINGS) == pytest.approx(delay, abs=0.011)


@pytest.mark.parametrize("odometry", [HEADINGS, 0 * HEADINGS, -HEADINGS], ids=["on time", "constant", "mirrored"])
def test_no_delay_is_reported_unless_one_explains_the_mismatch(odometry):
    assert estimate_delay(TIMES[::4], HEADINGS[::4], TIMES, odometry) is None
