"""A time-indexed transform tree that needs no ROS."""

from math import inf
from typing import NamedTuple, Protocol

from probloc_ros.geometry.se3 import IDENTITY, Rigid, compose, invert
from probloc_ros.geometry.transform_buffer import TransformBuffer

Link = tuple[str, str]  # parent, child
_SUPERSEDED_AFTER = 0.5  # s


class Transform(NamedTuple):
    """The pose of the frame `child` in the frame `parent` at `stamp`."""

    stamp: float
    parent: str
    child: str
    rigid: Rigid


class Transforms(Protocol):
    """The interface of a transform store, implemented by `TransformTree` and by an adapter for `tf2_ros.Buffer`."""

    def add(self, transform: Transform, static: bool = False) -> None:
        """Store `transform`, which must be finite and have a unit quaternion."""

    def lookup(self, target: str, source: str, stamp: float) -> Rigid | None:
        """Return the pose of `source` in `target` at `stamp`; None if it is unknown."""

    def get_latest_stamp(self, target: str, source: str) -> float:
        """Return the newest stamp that `lookup` covers: inf for a static chain, -inf for unconnected frames."""

    def clear(self) -> None:
        """Drop all dynamic transforms."""


# A route between two frames, with consecutive static links precomposed: the static transform at its start, then each
# dynamic link, whether it is traversed from child to parent, and the static transform after it.
_Chain = tuple[Rigid, list[tuple[TransformBuffer, bool, Rigid]]]


class TransformTree:
    """An implementation of `Transforms`.

    If a frame has two parents, the shorter route is used. A dynamic link is superseded when the frame is re-parented:
    it has had no sample for `_SUPERSEDED_AFTER` seconds of another parent's, or the new parent is static.
    """

    def __init__(self) -> None:
        self.links: dict[Link, Rigid | TransformBuffer] = {}
        self._chains: dict[Link, _Chain | None] = {}
        self._last_parents: dict[str, str] = {}  # by child frame
        self._replaced_at: dict[Link, float] = {}  # the stamp of another parent's first sample since this link's last
        self._superseded: set[Link] = set()

    def add(self, transform: Transform, static: bool = False) -> None:
        """Store `transform`."""
        stamp, parent, child, rigid = transform
        if self._last_parents.setdefault(child, parent) != parent or self._replaced_at:
            self._update_parent(transform, static)
        link = self.links.get((parent, child))
        if static:
            if link != rigid:
                self.links = {k: v for k, v in self.links.items() if k[1] != child or isinstance(v, TransformBuffer)}
                self.links[parent, child] = rigid
                self._chains.clear()
            return
        if not isinstance(link, TransformBuffer):
            link = self.links[parent, child] = TransformBuffer()
            self._chains.clear()
        link.add(stamp, rigid)

    def lookup(self, target: str, source: str, stamp: float) -> Rigid | None:
        """Return the pose of `source` in `target` at `stamp`."""
        if (chain := self._chains.get((target, source)) or self._build_chain(target, source)) is None:
            return None
        result, dynamic = chain
        for buffer, is_inverted, fixed in dynamic:
            if (step := buffer.interpolate(stamp)) is None:
                return None
            if is_inverted:
                step = invert(step)
            result = step if result is IDENTITY else compose(result, step)
            if fixed is not IDENTITY:
                result = compose(result, fixed)
        return result

    def get_latest_stamp(self, target: str, source: str) -> float:
        """Return the newest stamp that `lookup` covers."""
        if (chain := self._chains.get((target, source)) or self._build_chain(target, source)) is None:
            return -inf
        latest = inf
        for buffer, _, _ in chain[1]:
            if buffer.latest_stamp < latest:
                latest = buffer.latest_stamp
        return latest

    def clear(self) -> None:
        """Drop all dynamic transforms."""
        for link in self.links.values():
            if isinstance(link, TransformBuffer):
                link.clear()

    def find_route(self, target: str, source: str) -> list[tuple[Link, bool]] | None:
        """Return the links from `target` to `source`, each with whether it is traversed from child to parent."""
        current = [link for link in self.links if link not in self._superseded]
        return self._search_route(current, target, source) or self._search_route(list(self.links), target, source)

    def _update_parent(self, transform: Transform, static: bool) -> None:
        stamp, parent, child, _ = transform
        previous = self._last_parents[child], child
        self._last_parents[child] = parent
        if isinstance(self.links.get(previous), TransformBuffer):
            self._replaced_at[previous] = stamp
        self._replaced_at.pop((parent, child), None)
        expired = {
            link
            for link, replaced_at in self._replaced_at.items()
            if link[1] == child and (static or abs(stamp - replaced_at) >= _SUPERSEDED_AFTER)
        }
        if expired or (parent, child) in self._superseded:
            self._superseded = (self._superseded | expired) - {(parent, child)}
            self._replaced_at = {link: since for link, since in self._replaced_at.items() if link not in expired}
            self._chains.clear()

    @staticmethod
    def _search_route(links: list[Link], target: str, source: str) -> list[tuple[Link, bool]] | None:
        routes: dict[str, list[tuple[Link, bool]]] = {target: []}
        frontier = [target]
        for frame in frontier:
            for link in links:
                if frame in link and (other := link[frame == link[0]]) not in routes:
                    routes[other] = [*routes[frame], (link, other == link[0])]
                    frontier.append(other)
        return routes.get(source)

    def _build_chain(self, target: str, source: str) -> _Chain | None:
        if (target, source) not in self._chains:
            route = self.find_route(target, source)
            self._chains[target, source] = None if route is None else self._precompose_route(route)
        return self._chains[target, source]

    def _precompose_route(self, route: list[tuple[Link, bool]]) -> _Chain:
        fixed = IDENTITY
        dynamic: list[tuple[TransformBuffer, bool, Rigid]] = []
        for key, is_inverted in reversed(route):
            if isinstance(link := self.links[key], TransformBuffer):
                dynamic.insert(0, (link, is_inverted, fixed))
                fixed = IDENTITY
            else:
                fixed = compose(invert(link) if is_inverted else link, fixed)
        return fixed, dynamic
