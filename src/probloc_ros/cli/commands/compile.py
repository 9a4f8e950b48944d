"""`probloc compile`."""

from probloc_ros.cli.terminal import announce_compiling, escape_unprintable
from probloc_ros.errors import InputError


def command() -> None:
    """Compile every node and command ahead of time.

    It prints the directory of the kernel cache, and fails if that is not writable.
    """
    from probloc_ros.cli.warm_up import warm_up_commands
    from probloc_ros.jit import check_cache_directory, get_cache_directory

    cache_directory = get_cache_directory()
    try:  # Other commands only log this error, but an image build must fail.
        check_cache_directory()
    except OSError as error:
        raise InputError(
            f"The kernel cache {cache_directory} cannot be written ({error.strerror}). "
            "Set NUMBA_CACHE_DIR to a writable directory."
        ) from error
    announce_compiling()
    warm_up_commands()
    print(escape_unprintable(cache_directory))
