"""Input size limits. Larger inputs are rejected before memory is allocated for them."""

MAX_MAP_CELLS = 160_000_000
MAX_WALL_SEGMENTS = 1_000_000
MAX_RAYS = 100_000
MAX_CLOUD_POINTS = 5_000_000
MAX_POINT_MAP_BYTES = 2_000_000_000
MAX_DOCUMENT_BYTES = 64_000_000
MAX_NESTING = 32
