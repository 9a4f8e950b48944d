"""Mutable state that kernels keep between calls, declared like a dataclass of numbers, flags, arrays and records.

Python reads and writes the attributes. A kernel receives the `packed` array, whose one element has the same attributes
and memory. There, `get_vector` and `get_symmetric` read an array field, and `set_values` writes it.
"""

from collections.abc import Sequence
from functools import cache
from typing import Annotated, Any, ClassVar, NamedTuple, TypeVar, cast, get_origin

import numpy as np

from probloc_ros.arrays import Floats
from probloc_ros.geometry.symmetric import Symmetric, Vector
from probloc_ros.jit import kernel

Parameters = TypeVar("Parameters", bound=NamedTuple)
Floats3 = Annotated[Floats, 3]
Floats6 = Annotated[Floats, 6]
Floats3x3 = Annotated[Floats, 3, 3]


@cache  # numba compares equal layouts field by field at every call, unless they are the same object.
def _get_layout(named_tuple: Any) -> np.dtype[Any]:
    fields: list[Any] = []
    for name in named_tuple._fields:
        default = named_tuple._field_defaults.get(name, 0.0)
        nested: Any = type(default) if hasattr(default, "_fields") else None
        fields.append((name, _get_layout(nested)) if nested else (name, np.float64, np.shape(default)))
    return np.dtype((np.record, fields))


class Record:
    """A field without a default starts at zero. A named tuple of numbers is read by name only in kernels."""

    _hints: ClassVar[dict[str, Any]]
    _defaults: ClassVar[dict[str, Any]]
    _layout: ClassVar[np.dtype[Any]]

    def __init_subclass__(cls) -> None:
        cls._hints = dict(cls.__annotations__)
        cls._defaults = {name: getattr(cls, name) for name in cls._hints if hasattr(cls, name)}
        fields: list[Any] = []
        for name, hint in cls._hints.items():
            if get_origin(hint) is Annotated:
                fields.append((name, np.float64, hint.__metadata__))
            elif issubclass(hint, Record):
                fields.append((name, hint._layout))
            elif issubclass(hint, tuple):
                fields.append((name, _get_layout(hint)))
            else:
                fields.append((name, hint))
                setattr(cls, name, _make_scalar_property(name))
        # Flags go last, and are padded, so that every number is aligned.
        fields.sort(key=lambda field: field[1] is bool)
        fields.append(("padding", np.uint8, (8 - sum(field[1] is bool for field in fields) % 8,)))
        cls._layout = np.dtype((np.record, fields))

    def __init__(self, parent_field: Any = None) -> None:
        self.packed: Any = np.zeros(1, self._layout) if parent_field is None else parent_field
        self._fields = {name: self.packed[name] for name in self._hints}
        for name, hint in self._hints.items():
            if get_origin(hint) is Annotated:
                setattr(self, name, self._fields[name][0])
            elif issubclass(hint, Record):
                setattr(self, name, hint(self._fields[name]))
        for name, value in self._defaults.items():
            self._fields[name][0] = value

    def set_parameters(self, name: str, parameters: tuple[Any, ...]) -> None:
        """Fill the named-tuple field `name`."""
        self._fields[name][0] = tuple(parameters)


def _make_scalar_property(name: str) -> property:
    return property(lambda self: self._fields[name].item(), lambda self, value: self._fields[name].fill(value))


@kernel
def get_vector(field: Floats | Vector) -> Vector:
    """Return a `Floats3` field as a tuple."""
    return field[0], field[1], field[2]


@kernel
def get_symmetric(field: Floats) -> Symmetric:
    """Return a `Floats6` field as a tuple."""
    return field[0], field[1], field[2], field[3], field[4], field[5]


@kernel
def set_values(field: Floats, values: Sequence[float]) -> None:
    """Copy `values` into an array field, or into a row of a table."""
    for i in range(len(values)):
        field[i] = values[i]


def pack_parameters(parameters: Parameters) -> Sequence[Parameters]:
    """Return a named tuple of floats as a record array, which numba passes to a kernel several times faster."""
    return cast(Sequence[Parameters], np.array([tuple(parameters)], _get_layout(type(parameters))))
