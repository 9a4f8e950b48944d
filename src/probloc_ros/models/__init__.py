"""Sensor data types, and the motion and sensor models with their samplers and log densities."""
