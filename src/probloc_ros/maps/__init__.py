"""Map representations: wall segments, occupancy grids, distance fields, floor plans and task graphs."""
