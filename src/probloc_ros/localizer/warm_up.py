"""Compiles the kernels, or loads them from the cache, before the first scan needs them."""

from types import SimpleNamespace
from typing import cast

import numpy as np

from probloc_ros.geometry.pose import Pose
from probloc_ros.jit_parallel import compile_in_parallel
from probloc_ros.localizer.front_end import FrontEnd
from probloc_ros.localizer.localizer import Localizer
from probloc_ros.localizer.parameters import Parameters
from probloc_ros.maps.field import DistanceField
from probloc_ros.maps.grid import OCCUPIED, OccupancyGrid
from probloc_ros.models.beams import Beams, select_beams
from probloc_ros.models.scan import Observation, Scan
from probloc_ros.preprocessing.scan_buffer import ScanBuffer
from probloc_ros.preprocessing.scan_preprocessor import warm_up_calibration
from probloc_ros.preprocessing.sensor_input import warm_up_sensors
from probloc_ros.registration.likelihood_field import FieldLikelihood, LikelihoodFieldModel
from probloc_ros.settings import Settings

_RAY_COUNT = 40
_INCREMENT = 2 * np.pi / _RAY_COUNT
_CORRIDOR_RANGES = 1 / np.maximum(np.abs(np.sin(np.arange(_RAY_COUNT) * _INCREMENT)), 0.1)
_START = Pose(7.0, 1.05, 0.0)
_COVARIANCE = 0.01, 0.0, 0.0, 0.01, 0.0, 0.01


def warm_up() -> None:
    """Run every kernel of the default filter: find a robot in a corridor, block its view, and drive without wheels."""
    compile_in_parallel(_run_belief, [_run_front_end, _run_calibration])
    localizer = _create_localizer()
    for step in range(10):
        if step == 2:
            localizer.set_pose(_START)
            localizer.predict("start")
        if step == 8:
            localizer.configure(Settings(motion_source="lidar"))
        localizer.observe(_create_observation(step))
    localizer.sample(1, [Pose(0.1)])
    localizer.particles()
    localizer.unexplained()
    _run_calibration()


def _run_belief() -> None:
    """Search the map and update the belief. Nothing here may call the kernels that the other processes compile."""
    warm_up_sensors()  # first, since the node needs it to subscribe
    localizer = _create_localizer()
    belief, selector = localizer._belief, localizer._keyframes
    for step in range(8):
        beams, pose = select_beams(_create_observation(step), _RAY_COUNT), (0.4 * step, 0.0, 0.0)
        if step == 2:
            belief.start_from_pose(_START[:], _COVARIANCE, None)
        belief.advance_search(localizer._add_keyframe(selector.build_keyframe(beams, pose, pose)), 2.0)
    localizer.sensor.compute_distances(pose, beams.points[:2])
    localizer.map.coarse.to_grid().cast_rays(np.zeros((3, 1)), np.zeros((3, 1)), 1.0)


def _run_front_end() -> None:
    front_end, buffer, scan = FrontEnd(Parameters()), ScanBuffer(), _create_scan_without_map()
    front_end.read_sensor_model(scan.sensor)
    buffer.set_beams(scan.beams)
    front_end.process_scan(buffer)
    front_end.tracker.restart(_START[:], _COVARIANCE, scan)
    front_end.assess_again()


def _run_calibration() -> None:
    warm_up_calibration(_create_observation(9), _create_scan_without_map())


def _create_localizer() -> Localizer:
    return Localizer(OccupancyGrid(np.pad(np.zeros((19, 139), np.int8), 1, constant_values=OCCUPIED), 0.1))


def _create_observation(step: int) -> Observation:
    ranges = np.minimum(_CORRIDOR_RANGES, 0.6) if 4 <= step < 8 else _CORRIDOR_RANGES
    return Observation(Scan(2.0 * step, ranges, 0.0, _INCREMENT, 0.0, 4.0), Pose(0.4 * step))


def _create_scan_without_map() -> FieldLikelihood:
    """Return a scan on a field that has only the right types, because preparing a map needs further kernels."""
    lines, kinds = np.zeros((4, 4), np.int32), np.zeros((4, 4), np.uint8)
    field = SimpleNamespace(lines=lines, kinds=kinds, frame=np.ones(4), resolution=1.0)
    points = np.arange(4 * _RAY_COUNT, dtype=np.float32).reshape(4, -1)
    return LikelihoodFieldModel(cast(DistanceField, field)).given(Beams(points, 10.0))
