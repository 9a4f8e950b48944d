"""What may be reported: kidnap detection, the output covariance, the state, and map to odom."""
