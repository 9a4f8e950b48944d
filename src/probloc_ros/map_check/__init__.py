"""`probloc check-map`: predicts where localization on a map will be weak."""
