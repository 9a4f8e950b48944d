"""Scan-to-map registration: the likelihood field and the multiple-model iterated EKF."""
