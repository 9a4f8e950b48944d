"""The `probloc` command."""
