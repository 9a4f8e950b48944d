"""Runs the kernels of every node and command on a tiny input, so that numba compiles and caches them."""

from probloc_ros.geometry.pose import Pose
from probloc_ros.geometry.segments import Segments
from probloc_ros.io.cloud_messages import warm_up_decoding
from probloc_ros.localizer.localizer import Localizer
from probloc_ros.localizer.warm_up import warm_up
from probloc_ros.map_check.analysis import check_map
from probloc_ros.map_check.parameters import CheckParameters
from probloc_ros.maps.changes import find_changes
from probloc_ros.maps.connected_components import find_components
from probloc_ros.maps.rooms import FloorPlan
from probloc_ros.maps.world import WallWorld
from probloc_ros.preprocessing.cloud_projection import warm_up_clouds
from probloc_ros.report.frame_recorder import build_view
from probloc_ros.settings import Settings
from probloc_ros.settings.simulator import SimulatorSettings
from probloc_ros.simulation.layouts import make_rectangle
from probloc_ros.simulation.run import Simulation


def warm_up_commands() -> None:
    """Run the localizer on scans and clouds, the simulator, check-map, update-map and goal inference."""
    warm_up()
    warm_up_decoding()
    warm_up_clouds()

    outline = make_rectangle(0, 0, 6, 4)
    world = WallWorld(Segments.from_polylines([outline]))
    simulation = Simulation(SimulatorSettings(duration=0.2, map_kind="surveyed", people=10), world)
    observation, pose = next(iter(simulation))
    for map in world, simulation.map:
        localizer = Localizer(map, Settings(sensor_model="ray"))
        localizer.set_pose(pose)
        localizer.observe(observation)
    check_map(simulation.map, CheckParameters())
    find_changes(simulation.map, [build_view(0.0, pose, observation, len(observation.scan.ranges))])
    find_components(simulation.map.cells > 0, 1.0)
    FloorPlan({"room": outline}, []).locate(Pose())
