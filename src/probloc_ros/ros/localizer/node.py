"""The lifecycle node: it wires parameters, transitions and services to the session."""

from collections.abc import Callable, Collection
from typing import Any

from nav_msgs.srv import SetMap
from rclpy.lifecycle import LifecycleNode, TransitionCallbackReturn
from std_srvs.srv import Empty, Trigger

from probloc_ros.geometry.pose import Pose
from probloc_ros.io.initial_pose import InitialPose
from probloc_ros.ros import internals
from probloc_ros.ros.bond import Bond
from probloc_ros.ros.localizer import parameter_checks
from probloc_ros.ros.localizer.session import Session
from probloc_ros.ros.localizer.worker_thread import WorkerThread
from probloc_ros.ros.parameters import LiveSettings
from probloc_ros.ros.polled_subscriptions import PolledSubscriptions
from probloc_ros.ros.services import enable_introspection
from probloc_ros.settings.node import Parameters

try:
    from nav2_msgs.srv import SetInitialPose
except ImportError:
    SetInitialPose = None


class LocalizerNode(LifecycleNode):
    """A replacement for nav2_amcl."""

    def __init__(self, name: str = "localizer") -> None:
        super().__init__(name)
        self._settings = LiveSettings(self, Parameters(), self._on_change)
        poller = PolledSubscriptions(self)
        self._bond = Bond(self)
        self._is_active = False
        self._worker = WorkerThread(poller)
        self._session = session = Session(self, poller, self._settings.value)
        self._worker.start(session.spin_once)
        parameter_checks.check_topics(self, self._settings.value)
        parameter_checks.check_search_mask(self._settings.value)
        self.add_on_set_parameters_callback(parameter_checks.reject_plugin_changes)  # The last one added runs first.
        self._create_queued_service(Empty, "reinitialize_global_localization", lambda _: session.start_search())
        self._create_queued_service(Empty, "request_nomotion_update", lambda _: session.estimator.request_update())
        self.create_service(Trigger, "accept_relocation", self._on_accept)
        self.create_service(Trigger, "save_recording", self._on_save_recording)
        self.create_service(SetMap, "set_map", self._on_set_map)
        if SetInitialPose:
            self._create_queued_service(
                SetInitialPose, "set_initial_pose", lambda request: session.set_pose(request.pose)
            )
        enable_introspection(self, self._settings.value.introspection_mode)
        if self._settings.value.autostart_node:
            self.trigger_configure()
            self.trigger_activate()

    def on_configure(self, state: object) -> TransitionCallbackReturn:
        """Subscribe. The map is prepared in the background."""
        return self._run_transition(self._session.open, active=False)

    def on_activate(self, state: object) -> TransitionCallbackReturn:
        """Start the output and the bond."""
        return self._run_transition(self._session.activate, active=True)

    def on_deactivate(self, state: object) -> TransitionCallbackReturn:
        """Stop the output and the bond."""
        return self._run_transition(self._session.deactivate, active=False)

    def on_cleanup(self, state: object) -> TransitionCallbackReturn:
        """Free the map and the filter."""
        return self._run_transition(self._session.close, active=False)

    on_shutdown = on_error = on_cleanup

    def destroy_node(self) -> None:
        """Publish `localized` as false, end the bond and save the pose, then destroy the node."""
        if hasattr(self, "_session"):  # rclpy also destroys a node whose parameters were refused.
            self._bond.stop()
            self._worker.stop()
            self._session.deactivate()
            self._session.status_publisher.wait_for_delivery()
            self._session.pose_store.save_pose(is_clean_exit=True)
        super().destroy_node()
        internals.destroy_state_machine(self)

    def _run_transition(self, action: Callable[[], None], active: bool) -> TransitionCallbackReturn:
        self._is_active = active
        self._worker.call(action)
        self._bond.set_period(self._settings.value.bond_heartbeat_period if active else 0.0)
        self._session.pose_store.save_pose()
        return TransitionCallbackReturn.SUCCESS

    def _on_change(self, old: Parameters, new: Parameters, names: Collection[str]) -> None:
        parameter_checks.check_topics(self, new)
        if "search_mask_file" in names:
            parameter_checks.check_search_mask(new)
        changes_floor = "map_file" in names and any(name.startswith("initial_pose.") for name in names)
        pose = (
            InitialPose(Pose(new.initial_pose_x, new.initial_pose_y, new.initial_pose_yaw)) if changes_floor else None
        )
        loaded_map = parameter_checks.load_new_map(old, new, pose)
        self._worker.call(lambda: self._session.configure(new, loaded_map, pose))
        self._session.pose_store.configure(new)
        self._bond.set_period(new.bond_heartbeat_period if self._is_active else 0.0)

    def _on_accept(self, _: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        response.success, response.message = self._worker.call_blocking(self._session.accept_relocation)
        return response

    def _on_save_recording(self, _: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        save_snapshot = self._worker.call_blocking(lambda: self._session.recorder.create_save_job("requested"))
        response.success, response.message = save_snapshot()
        return response

    def _on_set_map(self, request: SetMap.Request, response: SetMap.Response) -> SetMap.Response:
        response.success = self._worker.call_blocking(lambda: self._session.set_map(request.map, request.initial_pose))
        return response

    def _create_queued_service(self, service_type: type, name: str, action: Callable[[Any], None]) -> None:
        def respond(request: Any, response: Any) -> Any:
            self._worker.call(lambda: action(request))
            return response

        self.create_service(service_type, name, respond)
