"""Localization of a recording without ROS."""
