"""Terminal output."""

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import typer


def escape_unprintable(text: object) -> str:
    """Return `text` as one line with control characters escaped, so that file content cannot control the terminal."""
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in str(text))


def announce_compiling() -> None:
    """Print a notice on stderr if a kernel has to be compiled, which delays the first run."""
    logger = logging.getLogger("probloc_ros.jit")
    logger.setLevel(logging.INFO)
    logger.handlers = [logging.StreamHandler(sys.stderr)]


@contextmanager
def create_progress_bar(label: str, total: int) -> Iterator[Callable[[int], None]]:
    """Yield a function that advances a progress bar, shown only if stderr is a terminal. No thread is used."""
    hidden = not sys.stderr.isatty()
    min_update_steps = 1 + total // 200
    with typer.progressbar(
        length=total, label=label, file=sys.stderr, hidden=hidden, update_min_steps=min_update_steps
    ) as bar:
        yield bar.update
