"""Starts nodes by forking a process that has already imported them and loaded the kernels, which takes 2 s each time.

From `main` on, such a node runs exactly as one that was started as a new process.
"""

import ctypes
import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from functools import cache
from pathlib import Path

_PRCTL = ctypes.CDLL(None).prctl
_PR_SET_PDEATHSIG = 1


def die_with_parent():
    _PRCTL(_PR_SET_PDEATHSIG, signal.SIGKILL)


class Fork:
    """`probloc ARGUMENTS`, with as much of Popen's interface as the tests use."""

    def __init__(self, arguments, environment, log_file):
        self._arguments = arguments
        self._exit_file = log_file.with_suffix(".exit")
        log_file.touch()
        server = _get_fork_server()
        print(json.dumps([arguments, environment, str(log_file), str(self._exit_file)]), file=server.stdin, flush=True)
        self.pid = int(server.stdout.readline())

    def poll(self):
        code = self._exit_file.read_text() if self._exit_file.exists() else ""
        return int(code) if code else None

    def wait(self, timeout):
        deadline = time.monotonic() + timeout
        while (code := self.poll()) is None:
            if time.monotonic() > deadline:
                raise subprocess.TimeoutExpired(self._arguments, timeout)
            time.sleep(0.01)
        return code

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def kill(self):
        self.send_signal(signal.SIGKILL)


@cache
def _get_fork_server():
    """Return the fork server, which exits when its stdin closes. Its nodes can import the tests' plug-ins."""
    path = os.pathsep.join(filter(None, [str(Path(__file__).parents[1]), os.environ.get("PYTHONPATH")]))
    environment = {**os.environ, "PYTHONPATH": path, "OPENBLAS_NUM_THREADS": "1"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, "-m", __name__], env=environment, **pipes)


def _serve_fork_requests():
    """Returns in each new node, with its command line. A process in between waits for its exit code."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    for line in sys.stdin:
        if os.fork():
            continue
        arguments, environment, log_file, exit_file = json.loads(line)
        die_with_parent()
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        if node := os.fork():
            print(node, flush=True)
            Path(exit_file).write_text(str(os.waitstatus_to_exitcode(os.waitpid(node, 0)[1])))
            os._exit(0)
        die_with_parent()
        os.environ.update(environment)
        log = os.open(log_file, os.O_WRONLY)
        os.dup2(log, 1)
        os.dup2(log, 2)
        return arguments
    sys.exit()


if __name__ == "__main__":
    import gc

    import probloc_ros.ros.localizer.node  # noqa: F401
    from probloc_ros.cli.app import build_app, main
    from probloc_ros.localizer.warm_up import warm_up

    build_app()
    warm_up()
    gc.freeze()
    sys.argv[1:] = _serve_fork_requests()
    main()
