"""Motion without the map: the wheel model, the constant-velocity model and the local submap."""
