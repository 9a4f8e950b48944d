"""Global localization: the correlative search, likelihood ratios and the null hypothesis."""
