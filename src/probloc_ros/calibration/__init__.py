"""Online calibration of each lidar's timing, mount and ranges. A correction is applied only while it is validated."""
