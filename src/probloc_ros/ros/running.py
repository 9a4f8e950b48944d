"""Runs a node until SIGINT or SIGTERM, and ends it cleanly."""

import os
import signal
import sys
import threading
from collections.abc import Callable, Sequence
from queue import SimpleQueue

import rclpy
from rclpy.executors import Executor, ExternalShutdownException, SingleThreadedExecutor
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions

from probloc_ros.errors import InputError
from probloc_ros.ros.services import patch_services, raise_on_lost_responses

_stop_requests: "SimpleQueue[BaseException | None]" = SimpleQueue()


def run_node(create_node: Callable[[], Node], arguments: Sequence[str] = ()) -> None:
    """Spin a node until a signal or `stop_node`. Its `destroy_node` runs while it can still publish.

    `arguments` are the command line's, from `--ros-args` on.
    """
    _set_signal_handler(lambda: os._exit(0))  # There is nothing to save yet, and imports may take seconds.
    _initialize_ros(arguments)
    raise_on_lost_responses()
    try:
        node = create_node()
        patch_services(node)
        _set_signal_handler(stop_node)
        failure = _spin_until_stopped(node)
        node.destroy_node()
    finally:
        rclpy.try_shutdown()
    if failure:
        raise failure
    if threading.active_count() > 1:  # A thread inside the compiler can be neither stopped nor safely abandoned.
        sys.stdout.flush()
        os._exit(0)


def stop_node(failure: BaseException | None = None) -> None:
    """End `run_node`, from any thread. It raises `failure`, if there is one."""
    _stop_requests.put(failure)


def start_thread(target: Callable[[], object], name: str) -> threading.Thread:
    """Start a daemon thread. An exception in `target` stops the node, as one in a callback would."""

    def run_guarded() -> None:
        try:
            target()
        except BaseException as error:
            stop_node(error)

    thread = threading.Thread(target=run_guarded, name=name, daemon=True)
    thread.start()
    return thread


def _set_signal_handler(action: Callable[[], None]) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: action())


def _initialize_ros(arguments: Sequence[str]) -> None:
    if arguments and arguments[0] != "--ros-args":
        raise InputError(f'"{arguments[0]}" is not an option. Give parameters as: --ros-args -p name:=value')
    try:
        rclpy.init(args=["probloc", *arguments], signal_handler_options=SignalHandlerOptions.NO)
    except RuntimeError as error:
        raise InputError(f"ROS could not start: {' '.join(str(error).split(', at ')[0].split())}") from None


def _spin_until_stopped(node: Node) -> BaseException | None:
    """The executor gets a thread, because Python runs a signal handler only when the main thread is not in rcl."""
    executor = SingleThreadedExecutor()
    stopping = threading.Event()
    executor.add_node(node)
    thread = start_thread(lambda: _spin(executor, stopping), "executor")
    failure = _stop_requests.get()
    stopping.set()
    executor.create_task(lambda: None)  # `spin_once` returns only after some work.
    thread.join(1.0)
    if not thread.is_alive():
        executor.shutdown(0.0)  # Left to the garbage collector, Jazzy's may print a traceback at exit.
    return None if isinstance(failure, ExternalShutdownException) else failure


def _spin(executor: Executor, stopping: threading.Event) -> None:
    while rclpy.ok() and not stopping.is_set():
        executor.spin_once()
    stop_node()
