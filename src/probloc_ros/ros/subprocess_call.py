"""Calls a function in a child process, for work that would otherwise hold the node's GIL."""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from contextlib import redirect_stdout, suppress
from typing import Any, TypeVar, cast

from probloc_ros.errors import InputError

Result = TypeVar("Result")


def call_in_subprocess(function: Callable[..., Result], *arguments: Any, niceness: int = 0) -> Result:
    """Return `function(*arguments)`. Raise its InputError, or one that says how the child process failed."""
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-m", __name__, str(niceness)]
    try:
        # In its own session, the child does not get the terminal's SIGINT and can finish a file.
        with subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment, start_new_session=True
        ) as child:
            assert child.stdin
            assert child.stdout
            with child.stdin:
                pickle.dump((function, arguments), child.stdin, pickle.HIGHEST_PROTOCOL)
            result = pickle.load(child.stdout)
    except (BrokenPipeError, EOFError, pickle.UnpicklingError):
        status = f"exited with status {child.returncode}"
        raise InputError(f"the process for {function.__name__} {status}. Check the log and free memory.") from None
    except OSError as error:
        raise InputError(f"cannot start a process for {function.__name__} ({error.strerror}).") from None
    if isinstance(result, InputError):
        raise result
    return cast(Result, result)


def _serve_call() -> None:
    os.nice(int(sys.argv[1]))
    with redirect_stdout(sys.stderr):
        function, arguments = pickle.load(sys.stdin.buffer)
        try:
            result = function(*arguments)
        except InputError as error:
            result = error
    pickle.dump(result, sys.stdout.buffer, pickle.HIGHEST_PROTOCOL)
    sys.stdout.flush()


if __name__ == "__main__":
    with suppress(BrokenPipeError, EOFError, pickle.UnpicklingError):  # The node has exited.
        _serve_call()
    os._exit(0)
