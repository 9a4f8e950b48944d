"""The goals node. The localizer does not depend on it."""
