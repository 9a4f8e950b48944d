import json

import numpy as np
import pytest
from PIL import Image

from probloc_ros.errors import InputError
from probloc_ros.io.maps import load_map

GREYS = np.array([[0, 89, 90, 128], [204, 205, 206, 255]], dtype=np.uint8)
TRINARY = [[-1, -1, 0, 0], [100, 100, -1, -1]]  # The image's top row is the grid's last.
KEYS = {"resolution": 0.05, "origin": "[1, 2, 0.5]", "negate": 0, "occupied_thresh": 0.65, "free_thresh": 0.196}


def write_and_load_grid(directory, pixels=None, image="map.png", **keys):
    if pixels is not False:
        (pixels or Image.fromarray(GREYS)).save(directory / "map.png")
    lines = [f"{key}: {value}" for key, value in {"image": image, **KEYS, **keys}.items() if value is not None]
    (directory / "map.yaml").write_text("\n".join(lines), encoding="utf-8")
    return load_map(directory / "map.yaml")


@pytest.mark.parametrize(
    ("keys", "cells"),
    [
        ({}, TRINARY),
        ({"negate": "true"}, [[100, 100, 100, 100], [0, -1, -1, -1]]),
        ({"mode": "scale", "free_thresh": 0.2, "occupied_thresh": 0.6}, [[0, 0, 0, 0], [100, 100, 100, 75]]),
        ({"mode": "Raw", "negate": 1}, [[-1, -1, -1, -1], [0, 89, 90, -1]]),
        ({"free_thresh": 0, "occupied_thresh": 1}, [[-1, -1, -1, 0], [100, -1, -1, -1]]),
        ({"resolution": "5e-2", "origin": '["1", "2", 5e-1]', "negate": '"0"', "free_thresh": "'0.196'"}, TRINARY),
    ],
)
def test_modes_and_number_spellings(tmp_path, keys, cells):
    grid = write_and_load_grid(tmp_path, **keys)
    assert (grid.cells.tolist(), grid.resolution, grid.origin) == (cells, 0.05, (1, 2, 0.5))


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "LA", "P", "16 bits"])
def test_png_pixel_formats(tmp_path, mode):
    pixels = Image.fromarray(GREYS * np.uint16(257)) if mode == "16 bits" else Image.fromarray(GREYS).convert(mode)
    assert write_and_load_grid(tmp_path, pixels).cells.tolist() == TRINARY


@pytest.mark.parametrize(
    "data",
    [
        b"P5\n# CREATOR: GIMP\n4 2\n255\n" + GREYS.tobytes(),
        b"P2\r\n4 2\r\n255\r\n0 89 90 128\r\n204 205 206 255\r\n",
        b"P5 4 2 65535\n" + (GREYS * np.uint16(257)).astype(">u2").tobytes(),
        b"P2 4 2 100\n0 30 40 50 70 80 90 100",
    ],
    ids=["binary", "ascii", "16 bits", "maximum of 100"],
)
def test_pgm_variants_with_non_ascii_name(tmp_path, data):
    (tmp_path / "étage 1.pgm").write_bytes(data)
    assert write_and_load_grid(tmp_path, False, "étage 1.pgm").cells.tolist() == TRINARY


def test_colour_conversion_matches_graphicsmagick(tmp_path):
    colours = np.array([[[255, 0, 0], [0, 100, 0], [0, 0, 255], [10, 21, 30]]], dtype=np.uint8)
    assert write_and_load_grid(tmp_path, Image.fromarray(colours), mode="raw").cells.tolist() == [[76, 58, 29, 18]]


def test_transparency_is_unknown_except_in_raw_mode(tmp_path):
    alpha = np.array([[254, 255, 255, 255], [255, 255, 255, 0]], dtype=np.uint8)
    pixels = Image.fromarray(np.dstack([GREYS, alpha]))
    assert write_and_load_grid(tmp_path, pixels).cells.tolist() == [[-1, -1, 0, -1], [-1, 100, -1, -1]]
    assert write_and_load_grid(tmp_path, pixels, mode="raw").cells[1, 0] == 0
    palette = Image.fromarray(GREYS).convert("P")
    palette.info["transparency"] = 255
    assert write_and_load_grid(tmp_path, palette).cells[0].tolist() == [-1, -1, 0, -1]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"image": "lab.pgm"}, r'image "lab.pgm" not found .* Correct the "image:" line'),
        ({"image": "/home/someone/map.png"}, 'Write "image: map.png"'),
        ({"image": r"C:\maps\map.png"}, 'Write "image: map.png"'),
        ({"image": "map.yaml"}, "not a readable image"),
        ({"resolution": None, "resoluton": 0.05}, 'Is "resoluton" misspelt'),
        ({"resolution": "0,05"}, "\"resolution\" is '0,05'. It must be a number"),
        ({"resolution": 0}, "above 0"),
        ({"resolution": ".nan"}, "must be a number"),
        ({"resolution": "true"}, "is True. It must be a number"),
        ({"origin": "[1, 2]"}, "list of 3 numbers"),
        ({"negate": "maybe"}, "0, 1, true or false"),
        ({"mode": "binary"}, "trinary, scale or raw"),
        ({"occupied_thresh": 65}, "from 0 to 1"),
    ],
)
def test_invalid_map_error_names_the_cause(tmp_path, keys, message):
    with pytest.raises(InputError, match=message):
        write_and_load_grid(tmp_path, **keys)


@pytest.mark.parametrize(
    ("header", "message"), [(b"13000 13000", "limit of"), (b"99999 99999", "limit of"), (b"50 50", "not a readable")]
)
def test_oversized_image_is_rejected_from_its_header(tmp_path, header, message):
    (tmp_path / "map.pgm").write_bytes(b"P5 " + header + b" 255\n\0\0")
    with pytest.raises(InputError, match=message):
        write_and_load_grid(tmp_path, False, "map.pgm")


def write_and_load_world(directory, **document):
    (directory / "world.json").write_text(json.dumps(document))
    return load_map(directory / "world.json")


def test_wall_world_loads(tmp_path):
    line = [[0, 0], [1, "0"], [1, 2]]
    world = write_and_load_world(
        tmp_path, wall_verts=line, wall_vert_groups=[[[5, 5], [6, 6]]], clutter_vert_groups=[line]
    )
    assert world.walls.ends.tolist() == [[0, 0, 1, 0], [1, 0, 1, 2], [5, 5, 6, 6]]
    assert len(world.clutter) == 2


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ({"wall_vert": []}, "misspelt"),
        ({"wall_verts": [[0, 0], [1, 1]], "wall_vert_group": []}, 'Is it "wall_vert_groups", misspelt'),
        ({"wall_verts": [[0, 0], [1]]}, r"\[x, y\] points"),
        ({"wall_verts": [[0, 0], [1, None]]}, r"\[x, y\] points"),
        ({"wall_verts": [[0, 0], [1, 1]], "version": 2}, "upgrade"),
        ({"wall_verts": [[0, 0], [20_000, 15_000]]}, "in metres"),
    ],
)
def test_invalid_wall_world_error_names_the_cause(tmp_path, document, message):
    with pytest.raises(InputError, match=message):
        write_and_load_world(tmp_path, **document)


def test_real_maps_load_or_report_missing_image(shared):
    rejected = {}
    for path in [*shared.glob("data/maps/*/*.yaml"), *shared.glob("data/bags/*/*.yaml")]:
        try:
            cells = load_map(path).cells
            assert 0 < np.mean(cells == 0) < 1, path
        except InputError as error:
            rejected[path.parent.name] = "not found" in str(error)
    assert rejected == {"nav2_invalid_image": True, "uji_floorplan_abs_big": True}
    assert len(load_map(shared / "data/tutorial/world.json").walls) > 100
