"""The object that users hold, and the pairing of scans with odometry."""
