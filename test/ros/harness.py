"""Runs nodes as subprocesses and talks to them over real DDS, on this machine only.

Call `pytest.importorskip("rclpy")` before importing this.
"""

import ctypes
import fcntl
import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from unittest.mock import patch

import rclpy
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState, GetState
from rcl_interfaces.srv import SetParameters, SetParametersAtomically
from rclpy.executors import SingleThreadedExecutor
from rclpy.parameter import Parameter
from rclpy.signals import SignalHandlerOptions

from ros.forking import Fork, die_with_parent

DEFAULT_TIMEOUT = 90.0  # s; enough for a cold numba cache on a loaded machine. Only a failing test waits this long.
HUMBLE = os.environ.get("ROS_DISTRO") == "humble"
LOCAL = {"ROS_LOCALHOST_ONLY": "1"} if HUMBLE else {"ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST"}
_QUICK_DISCOVERY = Path(__file__).with_name("quick_discovery.xml")


@contextmanager
def reserve_domain():
    """Yield a ROS_DOMAIN_ID that no other test process on this machine holds."""
    for domain in range(60, 101):
        with open(Path(tempfile.gettempdir(), f"probloc_ros-{os.getuid()}-domain-{domain}.lock"), "w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                continue
            yield domain
            return
    raise RuntimeError("Every test domain is in use.")


def _spawn(arguments, environment, log_file):
    with log_file.open("w") as log:
        return subprocess.Popen(arguments, env=environment, stdout=log, stderr=log, preexec_fn=die_with_parent)


class Process:
    """A subprocess that is killed at its time limit, or when the tests' own process dies."""

    def __init__(self, popen, log_file, time_limit):
        self.popen = popen
        self.log_file = log_file
        self.may_exit = False
        self._kill_timer = threading.Timer(time_limit, self.popen.kill)
        self._kill_timer.daemon = True
        self._kill_timer.start()

    @property
    def log(self):
        return self.log_file.read_text(errors="replace")

    def wait(self, timeout=DEFAULT_TIMEOUT):
        """Return the exit code of a process that ends by itself."""
        self.may_exit = True
        try:
            return self.popen.wait(timeout)
        finally:
            self.popen.kill()
            self._kill_timer.cancel()

    def stop(self, number=signal.SIGINT):
        """Send a signal, and return the exit code."""
        self.popen.send_signal(number)
        return self.wait(10)

    def get_memory(self, field="VmRSS"):
        """Return resident megabytes; the field VmHWM gives the peak."""
        lines = Path(f"/proc/{self.popen.pid}/status").read_text().splitlines()
        return next(int(line.split()[1]) for line in lines if line.startswith(field)) * 1024 / 1e6

    def get_cpu_time(self):
        """Return the seconds of CPU so far, all threads included."""
        clock = ctypes.c_int()
        ctypes.CDLL(None).clock_getcpuclockid(self.popen.pid, ctypes.byref(clock))
        return time.clock_gettime(clock.value)


class Graph(ExitStack):
    """A ROS domain of its own, with a node `probe` in this process. Use it in a `with`, which stops all it started.

    Messages arrive only during `spin`, `wait_until` and `call`.
    """

    def __init__(self, profile=_QUICK_DISCOVERY, forks=False):
        """`profile` is the probe's Fast DDS profile. Only a process's first one counts.

        With `forks`, `start` skips the imports, unless it is given an `environment`, and all get the profile.
        """
        super().__init__()
        self._forks = forks
        os.environ.update(LOCAL)
        domain, self.processes = self.enter_context(reserve_domain()), []
        self.directory = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self.environment = {**os.environ, "ROS_DOMAIN_ID": str(domain), "ROS_HOME": str(self.directory)}
        if forks:
            self.environment["FASTDDS_DEFAULT_PROFILES_FILE"] = str(profile)
        # The probe goes first. Fast DDS can deadlock in a participant that sees another leave, and nodes can be killed.
        self._running = self.enter_context(ExitStack())
        context = rclpy.Context()
        rclpy.init(args=[], context=context, domain_id=domain, signal_handler_options=SignalHandlerOptions.NO)
        self.callback(context.try_shutdown)
        with patch.dict(os.environ, FASTDDS_DEFAULT_PROFILES_FILE=str(profile)):
            self.probe = rclpy.create_node(
                "probe", context=context, start_parameter_services=False, enable_rosout=False
            )
        self.callback(self.probe.destroy_node)
        self._executor, self._clients = SingleThreadedExecutor(context=context), {}
        self._executor.add_node(self.probe)
        self.callback(self._executor.shutdown)

    def run(self, *command, time_limit=280, environment=(), spawn=_spawn):
        """Start any program in this domain."""
        log_file = self.directory / f"{len(self.processes)}.log"
        popen = spawn([str(argument) for argument in command], {**self.environment, **dict(environment)}, log_file)
        process = Process(popen, log_file, time_limit)
        self.processes.append(process)
        self._running.callback(_stop_process, process)
        return process

    def start(self, command, parameters=(), *ros_arguments, **options):
        """Start `probloc COMMAND` with a dict of parameters, after further arguments such as "-r", "__ns:=/a"."""
        if self._forks and command == "localizer":  # Each kidnap would otherwise start a process that writes a bag.
            parameters = {"recording_duration": 0, **dict(parameters)}
        pairs = (("-p", f"{name}:={json.dumps(value, default=str)}") for name, value in dict(parameters).items())
        arguments = [*ros_arguments, *(argument for pair in pairs for argument in pair)]
        if self._forks and "environment" not in options:
            return self.run(command, "--ros-args", *arguments, spawn=Fork, **options)
        return self.run(sys.executable, "-m", "probloc_ros", command, "--ros-args", *arguments, **options)

    def collect_messages(self, interface_type, topic, qos=100):
        """Return a list that collects the topic's messages."""
        messages = []
        self.probe.create_subscription(interface_type, topic, lambda message: messages.append(message), qos)
        return messages

    def spin(self, seconds=0.0):
        """Process messages for `seconds`."""
        deadline = time.monotonic() + seconds
        self._executor.spin_once(seconds)
        while (left := deadline - time.monotonic()) > 0:
            self._executor.spin_once(left)

    def wait_until(self, condition, step=None, timeout=DEFAULT_TIMEOUT):
        """Process messages, or repeat `step()`, until `condition()` gives something true; return that."""
        deadline = time.monotonic() + timeout
        while not (result := condition()):
            exited = [
                process for process in self.processes if not process.may_exit and process.popen.poll() is not None
            ]
            if exited or time.monotonic() > deadline:
                logs = "\n".join(process.log[-3000:] for process in exited or self.processes)
                raise AssertionError(f"{'A process ended' if exited else 'Timed out'} while waiting.\n{logs}")
            step() if step else self._executor.spin_once(0.02)
        return result

    def call(self, interface_type, service, **fields):
        """Call a service and return its response."""
        if service not in self._clients:
            self._clients[service] = self.probe.create_client(interface_type, service)
        client = self._clients[service]
        self.wait_until(client.service_is_ready)
        future = client.call_async(interface_type.Request(**fields))
        self.wait_until(future.done)
        return future.result()

    def set_parameter(self, node, name, value):
        """Return the result of a live change, with `successful` and `reason`."""
        parameter = Parameter(name, value=value).to_parameter_msg()
        return self.call(SetParameters, f"{node}/set_parameters", parameters=[parameter]).results[0]

    def set_parameters_atomically(self, node, values):
        """Return the result of changing several parameters in one call."""
        parameters = [Parameter(name, value=value).to_parameter_msg() for name, value in values.items()]
        return self.call(SetParametersAtomically, f"{node}/set_parameters_atomically", parameters=parameters).result

    def change_state(self, node, transition):
        """Return whether a lifecycle transition, by label or id, succeeded."""
        request = Transition(label=transition) if isinstance(transition, str) else Transition(id=transition)
        return self.call(ChangeState, f"{node}/change_state", transition=request).success

    def get_lifecycle_state(self, node):
        return self.call(GetState, f"{node}/get_state").current_state.label


def _stop_process(process):
    with suppress(subprocess.TimeoutExpired):
        process.stop()
