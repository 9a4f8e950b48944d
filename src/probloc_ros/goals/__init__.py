"""Rooms, routes and goal inference."""
