"""Selects among the topics of a bag."""

from collections.abc import Sequence

from probloc_ros.errors import InputError
from probloc_ros.io.bag_reader import Bag
from probloc_ros.io.messages import parse_grid
from probloc_ros.maps.grid import OccupancyGrid


def select_topic(
    bag: Bag, candidates: Sequence[str], description: str, option: str, requested: str | None, default: str = ""
) -> str:
    """Return the `requested` candidate; otherwise the one named `default`; otherwise the only one.

    A name also matches within a namespace. `description` and the command-line `option` appear in errors.
    """
    listing = ", ".join(candidates)
    if not candidates:
        raise InputError(f"{bag.path}: has no {description} topic, only {', '.join(sorted(bag.topics))}.")
    name = "/" + (requested or default).strip("/")
    if name in candidates:
        return name
    matches = [topic for topic in candidates if topic.endswith(name)]
    if requested and not matches:
        raise InputError(f'{bag.path}: has no {description} topic "{requested}". Give {option} one of {listing}.')
    if len(matches := matches or list(candidates)) > 1:
        raise InputError(f"{bag.path}: has several {description} topics: {listing}. Pick one with {option}.")
    return matches[0]


def filter_by_namespace(candidates: Sequence[str], topic: str) -> list[str]:
    """Return the candidates that share the longest namespace with `topic`, which are those of the same robot."""
    namespace = topic
    while namespace := namespace.rpartition("/")[0]:
        if matches := [name for name in candidates if name.startswith(namespace + "/")]:
            return matches
    return list(candidates)


def read_recorded_map(bag: Bag, requested: str | None = None) -> tuple[str, OccupancyGrid]:
    """Return the map topic and its last map, which in a SLAM recording is the complete one."""
    candidates = [topic for topic in bag.find_topics("OccupancyGrid") if requested or "costmap" not in topic]
    if not candidates:
        raise InputError(f"{bag.path}: contains no map. Give one with --map.")
    topic = select_topic(bag, candidates, "map", "--map-topic", requested, "map")
    last_message = None
    for _, _, message in bag.read_messages([topic]):
        last_message = message
    if last_message is None:
        raise InputError(f"{bag.path}: no map on {topic} can be read. Give one with --map.")
    return topic, parse_grid(last_message)
