"""A 2D LIDAR localizer for ROS 2.

`__init__.pyi` lists the public names. Each is imported on first use, so that the command line starts without numba.
lazy_loader is deferred too: after a plain `colcon build`, this module first runs in a Python that has no pip packages.
"""

from functools import cache
from typing import Any


@cache
def _load_exports() -> Any:
    """Return lazy_loader's (__getattr__, __dir__, __all__) for this package."""
    import lazy_loader

    return lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> Any:
    get_export, _, export_names = _load_exports()
    return export_names if name == "__all__" else get_export(name)


def __dir__() -> list[str]:
    return list(__getattr__("__all__"))
