"""A simulator of a robot with a range sensor and wheel odometry, with scenarios and fault injection."""
