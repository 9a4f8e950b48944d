import numpy as np
import pytest

from probloc_ros.errors import InputError
from probloc_ros.geometry.pose import Pose
from probloc_ros.goals.tracker import GoalTracker
from probloc_ros.maps.rooms import Doorway, FloorPlan
from probloc_ros.maps.tasks import Task, TaskGraph
from probloc_ros.settings.goals import GoalSettings

# A hall leads east to a junction, which has a room to the north and one to the south.
BOXES = {"hall": (0, -1, 10, 1), "junction": (10.1, -1, 12, 1), "north": (8, 1.1, 14, 9), "south": (8, -5, 14, -1.1)}
BOXES["vault"] = (0, 5, 2, 7)
DOORS = [("hall", 10.05, 0), ("north", 11, 1.05), ("south", 11, -1.05)]
PLAN = FloorPlan(
    {name: [(a, b), (c, b), (c, d), (a, d)] for name, (a, b, c, d) in BOXES.items()},
    [Doorway((room, "junction"), x, y) for room, x, y in DOORS],
)
TASKS = {"key": Task(11, -4, 0.5), "box": Task(11, 8, 0.5), "gold": Task(1, 6, 0.5), "sign": Task(8.5, 1.2, 0.5)}
GOALS = {"look": {"box": []}, "fetch": {"key": []}, "unlock": {"key": [], "box": ["key"]}}
EAST, NORTH, SOUTH = [(1, 0), (9, 0)], [(1, 0), (11, 0), (11, 5)], [(1, 0), (11, 0), (11, -4)]


def make_tracker(goals=GOALS, **settings):
    return GoalTracker(TaskGraph(PLAN, TASKS, goals), GoalSettings(**settings))


def drive_through(tracker, waypoints, rate=10.0, jitter=0.0, start=0.0):
    """Return the estimate after driving through `waypoints` at 1 m/s."""
    waypoints, rng = np.array(waypoints, float).T, np.random.default_rng(0)
    times = np.append(0, np.hypot(*np.diff(waypoints)).cumsum())
    for time in np.linspace(0, times[-1], round(times[-1] * rate) + 1):
        point = [[np.interp(time, times, coordinates)] for coordinates in waypoints]
        estimate = tracker.update(start + time, rng.normal(point, jitter))
    return estimate


def test_goals_with_common_route_stay_equally_likely():
    assert list(drive_through(make_tracker(), EAST, jitter=0.05).goals.values()) == pytest.approx([1 / 3] * 3)
    goals = drive_through(make_tracker(), [*SOUTH[:2], (11, -3)]).goals
    assert goals["fetch"] == pytest.approx(goals["unlock"])
    assert goals["look"] < 0.01


def test_log_odds_are_proportional_to_progress():
    goals = drive_through(make_tracker(efficiency=0.5, persistence=1e9), [(11, 2), (11, 5)]).goals
    assert goals["look"] / goals["fetch"] == pytest.approx(np.exp(0.5 * (3 + 3)))


def test_task_requires_its_prerequisites():
    assert drive_through(make_tracker(), [(11, 3), (11, 8)]).done == {"look": ("box",), "fetch": (), "unlock": ()}
    tracker = make_tracker()
    estimate = drive_through(tracker, [*SOUTH, (11, 6)])
    assert estimate.done == {"look": (), "fetch": ("key",), "unlock": ("key",)}
    assert estimate.goals["unlock"] > 0.95
    assert estimate.tasks["box"] > 0.99
    assert tracker.find_route_to("box").length == pytest.approx(2)
    assert drive_through(tracker, [(11, 6), (11, 8)], start=24).done["unlock"] == ("key", "box")
    tracker.reset()
    estimate = drive_through(tracker, EAST)
    assert (estimate.done["unlock"], estimate.goals["unlock"]) == ((), pytest.approx(1 / 3))


def test_task_is_not_completed_through_wall():
    assert drive_through(make_tracker({"read": {"sign": []}}), [(7, 0.9), (9.5, 0.9)]).done == {"read": ()}


@pytest.mark.parametrize("rate", [0.5, 2, 50])
def test_posterior_is_independent_of_pose_rate(rate):
    path = [*SOUTH, (11, -2)]
    expected, actual = (drive_through(make_tracker(efficiency=0.3), path, each) for each in (10, rate))
    assert 0.3 < expected.goals["unlock"] < 0.7
    assert actual.goals == pytest.approx(expected.goals, abs=0.002)
    assert actual.done == expected.done


def test_pose_jitter_at_rest_does_not_accumulate():
    tracker, rng = make_tracker(), np.random.default_rng(0)
    for step in range(1000):
        estimate = tracker.update(step / 10, rng.normal([[11], [3]], 0.02))
    assert estimate.goals["look"] == pytest.approx(1 / 3, abs=0.03)


@pytest.mark.parametrize(
    ("seconds", "point", "odometry"),
    [
        (0.1, (11, 6), None),
        (600, (11, 8.9), None),
        (3, (10.5, 1.5), Pose()),
        (0.1, (8.1, 1.15), None),
        (-5, (11, 0), None),
    ],
    ids=["far", "after a long rest", "at rest by odometry", "through a wall", "time went back"],
)
def test_relocalization_does_not_change_posterior(seconds, point, odometry):
    tracker = make_tracker()
    before = tracker.update(0.0, np.array([[8.1 if seconds < 600 else 0.5], [0.9]]), odometry=odometry)
    after = tracker.update(seconds, np.array(point)[:, None], odometry=odometry)
    assert after.relocalized
    assert after.goals == pytest.approx(before.goals)


def test_position_uncertainty_weakens_evidence():
    def compute_probability(half_width):
        tracker, offsets = make_tracker(), np.array([[0, 0], [-half_width, half_width]])
        return [tracker.update(y, np.add([[11], [y]], offsets)) for y in (3, 4, 5)][-1].goals["look"]

    assert compute_probability(1.5) == pytest.approx(1 / 3)
    assert 0.5 < compute_probability(0.9) < compute_probability(0.0) - 0.03


def test_unreachable_goal_decays_and_goal_switch_is_detected():
    tracker = make_tracker({"look": GOALS["look"], "fetch": GOALS["fetch"], "rob": {"gold": []}})
    assert drive_through(tracker, [*NORTH, (11, 7)]).goals["look"] > 0.99
    assert drive_through(tracker, [(11, 7), (11, 2)], start=22).goals["fetch"] > 0.5
    assert tracker.find_route_to("gold") is None


@pytest.mark.parametrize(
    ("particles", "weights"), [([[np.nan], [0]], None), ([1, 2], None), ([[], []], None), ([[1], [0]], [0.0])]
)
def test_invalid_particles_are_rejected(particles, weights):
    with pytest.raises(InputError):
        make_tracker().update(0.0, particles, weights)
