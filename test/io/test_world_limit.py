import json

import pytest

from probloc_ros.errors import InputError
from probloc_ros.io.worlds import load_world


def test_world_area_limit_is_exact(tmp_path):
    def load_rectangle(width, height):
        path = tmp_path / "world.json"
        path.write_text(json.dumps({"wall_verts": [[0, 0], [width, 0], [width, height], [0, height], [0, 0]]}))
        return load_world(path)

    assert len(load_rectangle(505, 505).walls.ends) == len(load_rectangle(1000, 256).walls.ends) == 4
    for size in (506, 506), (1e9, 0):
        with pytest.raises(InputError, match="limit of 256,000 square metres"):
            load_rectangle(*size)
