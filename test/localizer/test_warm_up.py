import subprocess
import sys

SCRIPT = """
import sys
from probloc_ros import Localizer, Settings, Simulation, SimulatorSettings
from probloc_ros.localizer.warm_up import warm_up

def get_compiled_signatures():
    modules = [module for name, module in sys.modules.items() if name.startswith("probloc_ros")]
    kernels = [member for module in modules for member in vars(module).values() if hasattr(member, "py_func")]
    return {(kernel.__name__, signature) for kernel in kernels for signature in kernel.signatures}

scenarios = "kidnap", "corridor", "twin_rooms", "off_map", "blocked", "slip"
simulations = [Simulation(SimulatorSettings(scenario=name, sweep=1.0, duration=25.0)) for name in scenarios]
runs = [list(simulation) for simulation in simulations]
warm_up()
warm = get_compiled_signatures()
for simulation, run, source in zip(simulations * 2, runs * 2, ["tf"] * len(runs) + ["lidar"]):
    localizer = Localizer(simulation.map, Settings(motion_source=source))
    if simulation.initial_pose:
        localizer.set_pose(simulation.initial_pose)
    for observation, _ in run:
        localizer.observe(observation)
    localizer.hypotheses()
print(len(warm), *sorted(name for name, _ in get_compiled_signatures() - warm))
"""


def test_no_kernel_is_compiled_after_warm_up():
    count, *late_kernels = subprocess.check_output([sys.executable, "-c", SCRIPT], text=True).split()
    assert int(count) > 10
    assert late_kernels == []
