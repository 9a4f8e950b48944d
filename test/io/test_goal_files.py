import json

import pytest

from probloc_ros.errors import InputError
from probloc_ros.goals.routes import Router
from probloc_ros.io.goal_files import load_agenda, load_rooms
from probloc_ros.io.programs import load_program

ROOMS = {
    "rooms": {"1": [[0, 0], [2, 0], [2, 2], [0, 2], [0, 0]], "Küche": [[2.1, 0], [4, 0], [4, 2], [2.1, 2]]},
    "doorways": [{"rooms": [1, "Küche"], "p": [2.05, 1]}],
}
TASKS = {"a": {"p": [1, 1], "r": 0.5}, "b": {"p": [3, 1], "r": 0.5}}
GOALS = {"tasks": TASKS, "goals": {"g": {"a": [], "b": ["a"]}}}


def load_documents(directory, rooms=(), goals=()):
    for name, document in ("rooms", {**ROOMS, **dict(rooms)}), ("goals", {**GOALS, **dict(goals)}):
        (directory / f"{name}.json").write_text(json.dumps(document, ensure_ascii=False), encoding="utf-8-sig")
    return load_agenda(directory / "rooms.json", directory / "goals.json")


def test_task_is_ready_when_dependencies_are_done(tmp_path):
    agenda = load_documents(tmp_path)
    assert agenda.plan.doorways[0].rooms == ("1", "Küche")
    assert [agenda.get_ready_tasks("g", done) for done in ([], ["a"], ["a", "b"])] == [["a"], ["b"], []]


@pytest.mark.parametrize(
    ("rooms", "goals", "message"),
    [
        ({"doorways": [{"rooms": ["1", "hall"], "p": [2, 1]}]}, {}, 'rooms.json: .* unknown room, "hall"'),
        ({"doorways": [{"rooms": ["1"], "p": [2, 1]}]}, {}, r"doorways\[0\].rooms.* two rooms"),
        ({"doorways": [{"rooms": ["1", "Küche"], "p": [20, 1]}]}, {}, r'\(20, 1\) is 18.0 m from the room "1"'),
        ({"rooms": {"1": [[0, 0], [1, 1]]}}, {}, 'room "1" is not a polygon'),
        ({"rooms": {}, "doorways": []}, {}, "no rooms"),
        ({}, {"goals": {"g": {"a": ["b"], "b": ["a"]}}}, "goals.json: .* cycle: a -> b -> a"),
        ({}, {"goals": {"g": {"a": ["a"]}}}, "cycle: a -> a"),
        ({}, {"goals": {"g": {"c": []}}}, 'unknown task, "c"'),
        ({}, {"goals": {"g": {"a": ["b"]}}}, '"a" depends on "b"'),
        ({}, {"goals": {"g": {"a": "b"}}}, "a list of names"),
        ({}, {"goals": {"g": {}}}, "has no tasks"),
        ({}, {"tasks": {**TASKS, "b": {"p": [9, 9], "r": 1}}}, r'"b" at \(9, 9\) is outside the map'),
        ({}, {"tasks": {**TASKS, "b": {"p": [3, 1], "r": 0}}}, "radius 0"),
        ({}, {"tasks": {**TASKS, "b": {"p": [3, 1]}}}, '"tasks.b.r" is missing'),
    ],
)
def test_invalid_file_gives_one_line_error(tmp_path, rooms, goals, message):
    with pytest.raises(InputError, match=message) as error:
        load_documents(tmp_path, rooms, goals)
    assert "\n" not in str(error.value)


def test_misspelt_doorways_key_is_rejected(tmp_path):
    (tmp_path / "rooms.json").write_text(json.dumps(ROOMS).replace("doorways", "Doorways"))
    with pytest.raises(InputError, match='"Doorways" is not read'):
        load_rooms(tmp_path / "rooms.json")


def test_invalid_control_error_gives_its_index(tmp_path):
    program = {"start_pose": {"p": [1, 2], "hd": 3}, "program_controls": [{"ds": 1, "dhd": 0}, {"ds": 1}]}
    (tmp_path / "program.json").write_text(json.dumps(program))
    with pytest.raises(InputError, match=r'"program_controls\[1\].dhd" is missing'):
        load_program(tmp_path / "program.json")


def test_tutorial_files_load_and_route(shared):
    agenda = load_agenda(shared / "data/tutorial/world_coarse.json", shared / "data/tutorial/goals.json")
    router = Router(agenda.plan)
    assert router.route("1", "11").locations[::2] == ("1", "2", "3", "4", "5", "10", "11")
    assert all(router.route(room, task) for room in agenda.plan.rooms for task in agenda.tasks.values())
