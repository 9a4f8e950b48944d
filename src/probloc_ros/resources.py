"""Lookup of the package's data files: maps, configuration and launch files."""

from pathlib import Path


def share_path(relative: str) -> Path:
    """Return the path of a data file such as `maps/office.json` in a checkout, a pip install or a colcon install."""
    package = Path(__file__).resolve().parent
    checkout = package.parents[1]
    # The depth of the package below the install prefix varies.
    for directory in (checkout, *(prefix / "share" / package.name for prefix in package.parents)):
        if (directory / "package.xml").is_file():
            return directory / relative
    raise FileNotFoundError(f"share/{package.name} was not found above {package}. Reinstall the package.")
