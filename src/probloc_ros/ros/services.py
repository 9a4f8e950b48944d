"""Service introspection, and workarounds for two faults in rclpy's services."""

import warnings
from contextlib import suppress
from functools import partial
from typing import Any

from lifecycle_msgs.srv import ChangeState
from rclpy.node import Node
from rclpy.qos import qos_profile_system_default

from probloc_ros.errors import InputError

_MAX_ATTEMPTS = 20  # of 0.1 s each


def enable_introspection(node: Node, mode: str) -> None:
    """Publish the calls of the node's own services, if `mode` is "metadata" or "contents", as Nav2's nodes do."""
    if mode == "disabled":
        return
    try:
        from rclpy.service_introspection import ServiceIntrospectionState
    except ImportError:
        raise InputError(f'introspection_mode: "{mode}" needs Jazzy or later. Set it to "disabled".') from None
    for service in node.services:
        if not service.srv_type.__module__.startswith(("rcl_interfaces", "lifecycle_msgs", "type_description")):
            state = getattr(ServiceIntrospectionState, mode.upper())
            service.configure_introspection(node.get_clock(), qos_profile_system_default, state)


def raise_on_lost_responses() -> None:
    """Turn rclpy's warning into an exception. Call before any thread starts: numba restores warning filters."""
    warnings.filterwarnings("error", "failed to send response", RuntimeWarning)


def patch_services(node: Node) -> None:
    """Apply both workarounds to the existing services of `node`."""
    for service in node.services:
        service.send_response = partial(_send_until_matched, service.send_response)
        if service.srv_type is ChangeState:
            service.callback = partial(_change_state, service.callback)


def _send_until_matched(send: Any, *arguments: object) -> None:
    """Retry the response. A request can arrive before Fast DDS has matched the client's response reader."""
    for _ in range(_MAX_ATTEMPTS):
        with suppress(RuntimeWarning, SystemError):  # rclpy leaves the warning pending, which makes it a SystemError.
            send(*arguments)
            return


def _change_state(change: Any, request: Any, response: Any) -> Any:
    """Up to Jazzy an invalid transition raises, which would end the process."""
    try:
        return change(request, response)
    except RuntimeError:
        return ChangeState.Response(success=False)
