"""Estimates of past poses that use later scans."""
