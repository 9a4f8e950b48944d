"""Owns the `Localizer` while there is a map, and the pending initial pose."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from math import isfinite
from typing import Any

from probloc_ros.errors import InputError
from probloc_ros.geometry.pose import Pose
from probloc_ros.integrity.estimate import Estimate
from probloc_ros.integrity.map_to_odom import MapToOdomCorrection, Relocalization
from probloc_ros.io.initial_pose import InitialPose
from probloc_ros.localizer.localizer import Localizer
from probloc_ros.models.scan import Observation
from probloc_ros.relocalization.search_area import apply_search_mask
from probloc_ros.ros.localizer.map_preparer import ReadyMap
from probloc_ros.ros.localizer.plugin_guard import PluginGuard
from probloc_ros.ros.localizer.pose_store import PoseStore
from probloc_ros.ros.localizer.problem_log import ProblemLog
from probloc_ros.settings.node import Parameters


class Estimator:
    """The first pose is, in this order: a given one, the one before a cleanup, `initial_pose`, the saved one."""

    def __init__(self, settings: Parameters, logger: Any, problems: ProblemLog, pose_store: PoseStore) -> None:
        self.settings = settings
        self._logger = logger
        self._problems = problems
        self._pose_store = pose_store
        self.map_to_odom = MapToOdomCorrection(settings.confirm_relocations)
        self.localizer: Localizer | None = None
        self.estimate: Estimate | None = None
        self.map: ReadyMap | None = None
        self.plugins = PluginGuard(logger)
        self.applied_pose: InitialPose | None = None  # the initial pose, if the latest scan was the first after one
        self.is_pose_refutable = False  # whether `applied_pose` is a saved pose
        self._pending_pose: InitialPose | None = None
        self._pending_confidence: float | None = None  # the prior probability of a saved pose
        self._fallback_pose: InitialPose | None = None  # the last initial or tracked pose, for after a plugin's failure
        self._is_first_pose_chosen = False
        self._awaits_map = False  # whether `_pending_pose` is for a map that is not ready yet

    @property
    def has_map(self) -> bool:
        """Whether the map that the robot is on is ready."""
        return self.map is not None and not self._awaits_map

    def configure(self, settings: Parameters) -> None:
        """Change the settings, and keep the pose."""
        self.settings = settings
        self.map_to_odom.wait_for_operator = settings.confirm_relocations
        if self.localizer and self.map:
            with self._recover_from_plugin_failure():
                self.localizer.configure(self._get_filter_settings(self.map))

    def set_map(self, ready: ReadyMap) -> None:
        """Use this map. The same one again changes nothing, so that a repeating publisher cannot disturb a search."""
        self._awaits_map = False
        if self.map and ready.checksum == self.map.checksum:
            self.map = self.map._replace(name=ready.name)
            return
        self.map = ready
        with self._recover_from_plugin_failure():
            if self.localizer and self.settings.search_mask_file:  # The mask may be valid for only one of the maps.
                self.localizer.configure(replace(self.localizer.settings, search_mask_file=""))
                self.localizer.set_map(ready.prepared)
                self.localizer.configure(self._get_filter_settings(ready))
            elif self.localizer:
                self.localizer.set_map(ready.prepared)
            else:
                self.localizer = self._create_localizer(ready)
        self._logger.info(f"The map is ready: {ready.name}.")

    def set_pose(self, initial_pose: InitialPose, confidence: float | None = None) -> None:
        """Start from `initial_pose` at the next scan. With a `confidence`, that scan can refute it."""
        self._pending_pose = initial_pose
        self._pending_confidence = confidence
        self._is_first_pose_chosen = True

    def set_pose_on_next_map(self, initial_pose: InitialPose) -> None:
        """Start from this pose on the next map. The robot has left the present one, so until then there is no pose."""
        self.set_pose(initial_pose)
        self.map_to_odom.stop_following()
        self.estimate = None
        self._awaits_map = True

    def report_invalid_pose(self, error: InputError) -> None:
        """Log why an initial pose is ignored."""
        self._problems.report("initial pose", f"Ignored the initial pose: {error}", once=False)

    def start_search(self) -> None:
        """Drop the pose, and search the whole map."""
        self._pending_pose = self._pending_confidence = self._fallback_pose = None
        self._is_first_pose_chosen = True
        self.map_to_odom.stop_following()
        if self.localizer:
            self.localizer.search()

    def request_update(self) -> None:
        """Use the next scan, even at rest."""
        if self.localizer:
            self.localizer.request_update()

    def reset_odometry(self) -> None:
        """Treat the next odometry as unrelated to the last."""
        self._pending_pose = self._pending_pose and self._pending_pose._replace(odometry=None)
        if self.localizer:
            self.localizer.reset_odometry()

    def clear(self) -> None:
        """Free the map and the filter, and remember the pose unless the settings say not to."""
        if self.settings.always_reset_initial_pose:
            self._pending_pose = None
        elif (
            not self._pending_pose
            and self.map_to_odom.is_following
            and (last := self.estimate)
            and last.state != "lost"
        ):
            self._pending_pose = last.pose and InitialPose(last.pose, last.covariance)
        self.localizer = self.estimate = self.map = self._fallback_pose = self.map_to_odom.correction = None
        self.map_to_odom.stop_following()
        self._is_first_pose_chosen = self._pending_pose is not None

    def observe(self, observation: Observation) -> Estimate | None:
        """Return the scan's estimate; None without a map or if a plugin failed. Raise InputError for a bad scan."""
        if not self._is_first_pose_chosen:
            self._choose_first_pose()
        if self._pending_pose and not self._pending_pose.odometry:  # The robot may drive on before the map is ready.
            self._pending_pose = self._pending_pose._replace(odometry=observation.odometry)
        if not self.localizer or not self.map or self._awaits_map:
            return None
        self.applied_pose = self._apply_pending_pose(self.localizer, self.map, observation.odometry)
        with self._recover_from_plugin_failure():
            estimate = self.localizer.observe(observation)
            self.estimate = estimate if _is_finite(estimate) else Estimate(estimate.stamp, None, None, "lost")
            return self.estimate
        return None

    def update_correction(self, estimate: Estimate, odometry: Pose) -> tuple[bool, Relocalization | None]:
        """Apply `estimate` to `map_to_odom` and the saved pose. `odometry` is the base's pose as TF has it.

        Return whether the correction jumped, and the jump if it was a relocalization and not an initial pose.
        """
        assert self.localizer
        assert self.map
        has_jumped = self.applied_pose is not None and self.map_to_odom.set_pose(self.applied_pose.pose, odometry)
        relocalization = self.map_to_odom.update(estimate, odometry, self.localizer.hypotheses)
        is_confirmed = estimate.state == "tracking" and self.map_to_odom.is_following
        self._fallback_pose = (
            InitialPose(estimate.pose, estimate.covariance) if estimate.pose and is_confirmed else None
        )
        self._pose_store.record_estimate(estimate, is_confirmed, self.map.checksum)
        return has_jumped or relocalization is not None, relocalization

    def _create_localizer(self, ready: ReadyMap) -> Localizer:
        random_seed = self.settings.random_seed
        return Localizer(ready.prepared, self._get_filter_settings(ready), random_seed if random_seed >= 0 else None)

    def _get_filter_settings(self, ready: ReadyMap) -> Parameters:
        """Return the settings without failed plugins, and without a search mask that cannot be used on this map."""
        settings = self.plugins.filter_settings(self.settings)
        try:
            apply_search_mask(ready.prepared.coarse, settings.search_mask_file)
        except InputError as error:
            self._problems.report("search mask", f"The whole map is searched. {error}", once=False)
            return replace(settings, search_mask_file="")
        return settings

    @contextmanager
    def _recover_from_plugin_failure(self) -> Iterator[None]:
        """A failure leaves the filter half way through a step, so a new one takes over."""
        try:
            yield
        except Exception as error:
            if not self.map or not self.plugins.disable_failed_plugins(error, self.settings):
                raise
            self.localizer = self._create_localizer(self.map)
            self._pending_pose = self._pending_pose or self._fallback_pose
            self.map_to_odom.stop_following()

    def _choose_first_pose(self) -> None:
        if given := self.settings.initial_pose:
            self.set_pose(InitialPose(Pose(*given)))
        elif self.map and (saved := self._pose_store.load_pose(self.map.checksum)):
            self.set_pose(InitialPose(saved.pose, saved.covariance), saved.confidence)
        elif self.map:
            self._is_first_pose_chosen = True
            self._logger.info("There is no initial pose, so the whole map is searched.")

    def _apply_pending_pose(self, localizer: Localizer, ready: ReadyMap, odometry: Pose) -> InitialPose | None:
        """Pass the pending pose to `localizer`. Return it, propagated to `odometry`."""
        if (initial_pose := self._pending_pose) is None:
            return None
        confidence = self._pending_confidence
        self._pending_pose = self._pending_confidence = None
        field = ready.prepared.field
        try:
            initial_pose.check_near_map(field.origin, field.kinds.shape, field.resolution)
            localizer.set_pose(*initial_pose, confidence=confidence)
        except InputError as error:
            self.report_invalid_pose(error)
            return None
        self.is_pose_refutable = confidence is not None
        self._fallback_pose = None if self.is_pose_refutable else initial_pose._replace(odometry=None)
        self._logger.info("Starting from x {:.3f}, y {:.3f}, yaw {:.3f}.".format(*initial_pose.pose))
        return InitialPose(
            initial_pose.pose.compose((initial_pose.odometry or odometry).between(odometry)), initial_pose.covariance
        )


def _is_finite(estimate: Estimate) -> bool:
    return (
        estimate.pose is None or estimate.covariance is None or isfinite(sum(estimate.pose) + estimate.covariance.sum())
    )
