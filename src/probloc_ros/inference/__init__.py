"""The particle filter library: proposals, resampling, rejuvenation moves and path samplers."""
