"""Trajectory metrics, replay reports and plots."""
