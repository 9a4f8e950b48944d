"""One module per command, each with a function `command`. Slow imports are local to it, so that --help is fast."""
