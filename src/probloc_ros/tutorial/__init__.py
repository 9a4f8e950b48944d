"""The experiments of the ProbComp localization tutorial, with their figures."""
