"""Reads map_server's YAML and image into the same grid as Nav2 Jazzy."""

import warnings
from pathlib import Path, PureWindowsPath
from typing import Annotated, Literal

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from pydantic import BeforeValidator, Field

from probloc_ros.errors import InputError
from probloc_ros.geometry.pose import Pose
from probloc_ros.io.documents import read_yaml
from probloc_ros.io.validation import Document, Number, Text, describe_expected_value, validate_document
from probloc_ros.maps.grid import FREE, OCCUPIED, UNKNOWN, OccupancyGrid
from probloc_ros.settings.limits import MAX_MAP_CELLS

# GraphicsMagick's weights of red, green and blue, and an offset: it rounds to 16 bits and then truncates to 8,
# whereas Pillow adds 0.5.
_LUMA_MATRIX = (0.299, 0.587, 0.114, 0.5 / 257 - 0.5)

_Mode = Annotated[
    Literal["trinary", "scale", "raw"],
    BeforeValidator(lambda mode: mode.lower() if isinstance(mode, str) else mode),
    describe_expected_value("trinary, scale or raw"),
]


class MapMetadata(Document):
    """The keys of a map_server YAML file."""

    image: Text
    resolution: Annotated[Number, Field(gt=0), describe_expected_value("a number above 0, in metres per pixel")]
    origin: Annotated[tuple[Number, Number, Number], describe_expected_value("a list of 3 numbers")]
    mode: _Mode = "trinary"
    free_thresh: Number
    occupied_thresh: Number
    negate: Annotated[bool, describe_expected_value("0, 1, true or false")]


def read_map_metadata(path: Path) -> MapMetadata:
    """Return the validated contents of a map_server YAML file."""
    metadata = validate_document(MapMetadata, read_yaml(path), path)
    for key, value in (("free_thresh", metadata.free_thresh), ("occupied_thresh", metadata.occupied_thresh)):
        if metadata.mode != "raw" and not 0 <= value <= 1:  # map_server accepts it, and finds no walls or no floor.
            raise InputError(f'{path}: "{key}" is {value:g}. It must be from 0 to 1, not a percentage or a grey level.')
    return metadata


def load_grid(path: Path) -> OccupancyGrid:
    """Return the grid that a map_server YAML file describes."""
    metadata = read_map_metadata(path)
    try:
        grey_levels, opaque_mask = _read_image(path.parent / metadata.image)
    except FileNotFoundError:
        raise _make_missing_image_error(path, metadata.image) from None
    cells = _build_occupancy_table(metadata)[grey_levels[::-1]]
    if opaque_mask is not None and metadata.mode != "raw":
        cells[~opaque_mask[::-1]] = UNKNOWN
    return OccupancyGrid(cells, metadata.resolution, Pose(*metadata.origin))


def _build_occupancy_table(metadata: MapMetadata) -> NDArray[np.int8]:
    """Return the cell value of each of the 256 grey levels. It uses float32 like Nav2, so that ties agree."""
    grey_levels = np.arange(256, dtype=np.float32)
    if metadata.mode == "raw":
        return np.where(grey_levels <= OCCUPIED, grey_levels, UNKNOWN).astype(np.int8)
    free, occupied = metadata.free_thresh, metadata.occupied_thresh
    occupancy = grey_levels / np.float32(255) if metadata.negate else 1 - grey_levels / np.float32(255)
    intermediate = np.full(256, UNKNOWN, dtype=np.float32)
    if metadata.mode == "scale" and occupied > free:
        ratio = (occupancy - np.float32(free)) / np.float32(occupied - free)
        intermediate = np.floor(ratio * np.float32(100) + np.float32(0.5))
    conditions = [occupancy <= np.float32(free), occupancy >= np.float32(occupied)]
    return np.select(conditions, [FREE, OCCUPIED], intermediate).astype(np.int8)


def _read_image(path: Path) -> tuple[NDArray[np.uint8], NDArray[np.bool_] | None]:
    """Return the grey levels and, if the image has transparency, the mask of fully opaque pixels."""
    size_error = InputError(f"{path}: more than the limit of {MAX_MAP_CELLS:,} cells. Crop it or lower its resolution.")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", Image.DecompressionBombWarning)
            image = Image.open(path)
        with image:
            if image.width * image.height > MAX_MAP_CELLS:
                raise size_error
            if image.mode.startswith("I"):  # 16 bits, which Pillow's conversion would clip instead of scaling
                levels = np.asarray(image)
                transparent_level = image.info.get("transparency")
                opaque_mask = None if transparent_level is None else levels != transparent_level
                return (levels // 257).astype(np.uint8), opaque_mask
            if image.mode.endswith("A") or "transparency" in image.info:
                rgba_image = image.convert("RGBA")
                return _convert_to_grey(rgba_image), np.asarray(rgba_image.getchannel("A")) == 255
            return _convert_to_grey(image), None
    except Image.DecompressionBombError:
        raise size_error from None
    except (InputError, FileNotFoundError):
        raise
    except (OSError, ValueError, SyntaxError) as error:
        raise InputError(f"{path}: not a readable image ({error}). Save it again as PGM or PNG.") from None


def _convert_to_grey(image: Image.Image) -> NDArray[np.uint8]:
    if image.mode != "L":
        image = (image if image.mode == "RGB" else image.convert("RGB")).convert("L", _LUMA_MATRIX)
    return np.asarray(image)


def _make_missing_image_error(yaml_path: Path, image_name: str) -> InputError:
    directory = yaml_path.parent
    base_name = PureWindowsPath(image_name).name  # splits at both kinds of slash
    problem = f'{yaml_path}: image "{image_name}" not found'
    if (directory / base_name).is_file():
        return InputError(f'{problem}, but {directory}/ has one. Write "image: {base_name}".')
    return InputError(f'{problem} in {directory}/. Correct the "image:" line.')
