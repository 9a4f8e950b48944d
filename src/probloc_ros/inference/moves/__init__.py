"""MCMC and SMCP3 rejuvenation moves."""
