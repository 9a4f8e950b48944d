"""Build with pip or colcon. The name, version and maintainer are package.xml's."""

from glob import glob
from pathlib import Path
from xml.etree import ElementTree

from setuptools import find_packages, setup

manifest = ElementTree.parse("package.xml")
name = manifest.findtext("name")
maintainer = manifest.find("maintainer")
# Resolved, because `colcon build --symlink-install` runs a link to this file in another directory.
requirements = Path(__file__).resolve().with_name("requirements.txt").read_text().splitlines()

setup(
    name=name,
    version=manifest.findtext("version"),
    description=manifest.findtext("description"),
    license=manifest.findtext("license"),
    maintainer=maintainer.text,
    maintainer_email=maintainer.get("email"),
    python_requires=">=3.10",
    install_requires=[line for line in requirements if not line.startswith("#")],
    extras_require={
        "dask": ["distributed"],
        "test": ["hypothesis", "pytest", "pytest-timeout"],  # colcon picks its test runner from this
    },
    package_dir={"": "src"},
    packages=find_packages("src"),
    package_data={name: ["py.typed", "__init__.pyi", "*/page/*.*"]},
    data_files=[
        ("share/ament_index/resource_index/packages", [f"resource/{name}"]),
        (f"share/{name}", ["package.xml", "requirements.txt"]),
        *((f"share/{name}/{directory}", glob(f"{directory}/*.*")) for directory in ("config", "launch", "maps")),
    ],
    entry_points={
        "console_scripts": [
            f"probloc = {name}.cli.app:main",
            *(f"{node} = {name}.cli.executables:{node}" for node in ("localizer", "simulator", "goals")),
        ]
    },
)
