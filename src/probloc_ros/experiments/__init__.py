"""Simulated runs of the localizer, for the demo, the tests and the benchmarks."""
