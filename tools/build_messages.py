"""Build the message packages that the ROS wheels lack into this virtual environment.

Each directory in `messages/` holds only the types that this project uses, with upstream's package, type and field
names, so they are wire-compatible with a real ROS 2 system. Their manifests are written to a temporary directory, so
that colcon and rosdep never find a second `tf2_msgs` in a user's workspace.
"""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy

PREFIX = Path(sys.prefix)

MANIFEST = """<package format="3">
  <name>{name}</name>
  <version>0.0.0</version>
  <description>The types of {name} that probloc_ros uses.</description>
  <maintainer email="nobody@example.com">probloc_ros</maintainer>
  <license>Apache-2.0</license>
  <buildtool_depend>rosidl_default_generators</buildtool_depend>
  <member_of_group>rosidl_interface_packages</member_of_group>
  <export><build_type>ament_cmake</build_type></export>
</package>
"""

CMAKE_LISTS = """cmake_minimum_required(VERSION 3.20)
project({name})
find_package(ament_cmake REQUIRED)
find_package(rosidl_default_generators REQUIRED)
find_package(geometry_msgs REQUIRED)
file(GLOB types RELATIVE ${{PROJECT_SOURCE_DIR}} msg/*.msg srv/*.srv)
rosidl_generate_interfaces({name} ${{types}} DEPENDENCIES std_msgs geometry_msgs)
ament_package()
"""


def repair_include_paths() -> None:
    """Replace the build machine's include paths in the wheels' CMake files with the local ones."""
    include_paths = f"{sysconfig.get_path('include')};{numpy.get_include()}"
    for path in PREFIX.glob("share/*/cmake/*pyExport.cmake"):
        path.write_text(re.sub(r'/opt/python/[^"]*', include_paths, path.read_text()))


def build_package(definitions: Path) -> None:
    """Generate, compile and install one package. The build's output is shown only if it fails."""
    environment = os.environ | {
        "AMENT_PREFIX_PATH": str(PREFIX),
        "CMAKE_PREFIX_PATH": str(PREFIX),
        "PATH": f"{PREFIX / 'bin'}{os.pathsep}{os.environ['PATH']}",
    }
    options = [f"-DCMAKE_INSTALL_PREFIX={PREFIX}", f"-DPython3_EXECUTABLE={sys.executable}", "-DBUILD_TESTING=OFF"]
    with tempfile.TemporaryDirectory() as directory:
        source = shutil.copytree(definitions, Path(directory, definitions.name))
        (source / "package.xml").write_text(MANIFEST.format(name=definitions.name))
        (source / "CMakeLists.txt").write_text(CMAKE_LISTS.format(name=definitions.name))
        for step in (["-B", "build", "-DCMAKE_C_FLAGS=-O1", *options], ["--build", "build", "--target", "install"]):
            result = subprocess.run(["cmake", *step], cwd=source, env=environment, capture_output=True, text=True)
            if result.returncode:
                sys.exit(f"{result.stdout}{result.stderr}\nBuilding {definitions.name} failed; the output is above.")
    print(f"Built {definitions.name}")


if __name__ == "__main__":
    repair_include_paths()
    with ThreadPoolExecutor() as pool:
        list(pool.map(build_package, Path(__file__).with_name("messages").iterdir()))
