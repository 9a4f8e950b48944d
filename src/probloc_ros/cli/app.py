"""The CLI entry point. It registers the commands, and reports invalid input or a missing library in one line.

Only the standard library is imported until `main` has selected the Python interpreter.
"""

import gc
import importlib
import os
import pkgutil
import sys
from typing import TYPE_CHECKING

from probloc_ros.cli import commands, libraries
from probloc_ros.errors import InputError

if TYPE_CHECKING:
    import typer


def build_app() -> "typer.Typer":
    """Return the Typer application, with one command for each module in `commands`."""
    import typer

    def parse_global_options(
        version: bool = typer.Option(False, "--version", callback=_show_version, help="Show the version and exit."),
    ) -> None:
        """A 2D LIDAR localizer for ROS 2."""

    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
    app.callback()(parse_global_options)
    for module_info in pkgutil.iter_modules(commands.__path__):
        module = importlib.import_module(f"{commands.__name__}.{module_info.name}")
        app.command(module_info.name.replace("_", "-"), context_settings=getattr(module, "CONTEXT", None))(
            module.command
        )
    return app


def main(*command: str) -> None:
    """Run `probloc` with `command` prepended to the command-line arguments."""
    libraries.reexec_in_workspace_venv()
    # All matrices are too small for threading, and idle BLAS threads busy-wait.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(50_000)  # Imports allocate many objects but no garbage.
    try:
        build_app()([*command, *sys.argv[1:]], prog_name="probloc")
    except ModuleNotFoundError as error:
        sys.exit(f"probloc: {libraries.format_install_hint(error)}")
    except InputError as error:
        from probloc_ros.cli.terminal import escape_unprintable

        sys.exit(f"probloc: {escape_unprintable(error)}")
    finally:
        gc.freeze()  # Otherwise the garbage collections at exit traverse all of numba.


def _show_version(is_requested: bool) -> None:
    if is_requested:
        from xml.etree import ElementTree

        from probloc_ros.resources import share_path

        print("probloc", ElementTree.parse(share_path("package.xml")).findtext("version"))
        sys.exit()
