"""The exception for invalid user input."""


class InputError(ValueError):
    """Invalid input. The message is one line that names the file or topic, the value found, and the fix."""
