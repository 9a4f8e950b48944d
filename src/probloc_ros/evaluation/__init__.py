"""`probloc evaluate`: scores many runs, aggregates them, and compares them with a baseline."""
