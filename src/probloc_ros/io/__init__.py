"""Readers and writers for maps, bags, parameter files and results."""
