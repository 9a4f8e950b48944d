"""Updating an occupancy grid from recorded drives."""
