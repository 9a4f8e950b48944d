"""The `@kernel` decorator and the on-disk cache of compiled kernels.

numba invalidates a cached function only when its own file changes, so a caller keeps stale machine code after a callee
or a constant in another file is edited. Here the cache key of a kernel is a digest of its bytecode and of every kernel
and constant that it references, transitively. The key contains no path, so copies of the package share one cache.
A damaged, full or read-only cache costs a compilation and one log message.
"""

import hashlib
import logging
import os
import pickle
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryFile
from types import CodeType, FunctionType, ModuleType
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import caching, codegen, serialize
from numba.core.runtime import rtsys

from probloc_ros.jit_dispatch import EntryDispatcher

Function = TypeVar("Function", bound=Callable[..., Any])

# Every fast-math flag except the assumption that NaN and infinity do not occur.
_FAST_MATH = {"nsz", "arcp", "contract", "afn", "reassoc"}
_OPTIONS = {
    "nogil": True,
    "fastmath": _FAST_MATH,
    "error_model": "numpy",
    "forceinline": True,
    "no_cfunc_wrapper": True,
}
_logger = logging.getLogger(__name__)
_logged_levels: set[int] = set()


def get_cache_directory() -> Path:
    """Return the directory of compiled kernels: under NUMBA_CACHE_DIR if set, otherwise in the user's cache."""
    user_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(os.environ.get("NUMBA_CACHE_DIR") or user_cache, "probloc_ros", "kernels")


def check_cache_directory() -> None:
    """Create the cache directory, and raise OSError unless it is writable."""
    get_cache_directory().mkdir(parents=True, exist_ok=True)
    TemporaryFile(dir=get_cache_directory()).close()


def kernel(function: Function) -> Function:
    """Compile a function of arrays and numbers on its first call. It releases the GIL, and other kernels inline it."""
    return _create_dispatcher(function, is_inlined=True)


def outlined_kernel(function: Function) -> Function:
    """Like `kernel`, for a long function that one kernel calls several times, and so would compile several times."""
    return _create_dispatcher(function, is_inlined=False)


def _create_dispatcher(function: Function, is_inlined: bool) -> Function:
    if numba.config.DISABLE_JIT:
        return function
    dispatcher = EntryDispatcher(function, _OPTIONS, is_inlined)
    dispatcher._cache = _KernelCache(function)
    return cast(Function, dispatcher)


@cache
def compute_cache_key(function: FunctionType) -> str:
    """Return a digest of everything that numba compiles into `function`. Docstrings and comments are excluded."""
    parts = [function.__module__, _describe_value(tuple(_OPTIONS.items())), _describe_value(function.__defaults__)]
    names: dict[str, None] = {}
    for code in _walk_code(function.__code__):
        constants = tuple(c for c in code.co_consts if not isinstance(c, CodeType) and c is not function.__doc__)
        parts += [code.co_code.hex(), _describe_value((code.co_argcount, code.co_names, constants))]
        names |= dict.fromkeys(code.co_names)
    for value in (function.__globals__[name] for name in names if name in function.__globals__):
        parts.append(_describe_value(value))
        if isinstance(value, ModuleType) and value.__name__.partition(".")[0] == function.__module__.partition(".")[0]:
            parts += [_describe_value(getattr(value, name)) for name in names if hasattr(value, name)]
    return hashlib.sha256("\n".join(parts).encode()).hexdigest()[:16]


def _walk_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _walk_code(constant)


def _describe_value(value: Any) -> str:
    """Return text that is equal in every process, and that changes when the value does."""
    if isinstance(function := getattr(value, "__dict__", {}).get("py_func"), FunctionType):
        return compute_cache_key(function)
    if isinstance(value, np.ndarray):
        return f"{value.dtype}{value.shape}{value.tobytes().hex()}"
    if isinstance(value, tuple | list):
        return f"({','.join(map(_describe_value, value))})"
    if isinstance(value, set | frozenset):
        return str(sorted(map(_describe_value, value)))
    if callable(value) or isinstance(value, ModuleType):
        return f"{value.__name__}{getattr(value, '_fields', '') if isinstance(value, type) else ''}"
    return repr(value)


class _Locator(caching._CacheLocator):  # type: ignore[misc]
    """Unlike numba's locators, this accepts a read-only directory, which may already hold every kernel."""

    def __init__(self, function: FunctionType, source_path: str) -> None:
        self._function = function
        self._py_file = source_path

    @classmethod
    def from_function(cls, function: FunctionType, source_path: str) -> "_Locator":
        return cls(function, source_path)

    def get_cache_path(self) -> str:
        return str(get_cache_directory())

    def get_source_stamp(self) -> str:
        return compute_cache_key(self._function)

    def get_disambiguator(self) -> str:
        return compute_cache_key(self._function)


class _ChecksummedEntries(caching.CompileResultCacheImpl):  # type: ignore[misc]
    """Corrupt machine code unpickles without an error and then crashes the process, so entries have a checksum."""

    _locator_classes = (_Locator,)

    def reduce(self, result: Any) -> tuple[int, bytes]:
        payload = serialize.dumps(super().reduce(result))
        return zlib.crc32(payload), payload

    def rebuild(self, context: Any, entry: tuple[int, bytes]) -> Any:
        checksum, payload = entry
        if zlib.crc32(payload) != checksum:
            raise ValueError("checksum mismatch")
        (name, kind, (object_code, _)), descriptor, *rest = pickle.loads(payload)
        # numba would keep the bitcode in memory for callers to inline, but they compile their own copy of a callee.
        # Only the name of the entry point must remain defined.
        stub = codegen.ll.parse_assembly(f'define void @"{descriptor.llvm_cpython_wrapper_name}"() {{ ret void }}')
        return super().rebuild(context, ((name, kind, (object_code, stub.as_bitcode())), descriptor, *rest))


class _KernelCache(caching.FunctionCache):  # type: ignore[misc]
    """Initialized on the first call, because the globals that the key depends on are undefined at decoration."""

    _impl_class = _ChecksummedEntries
    _cache_path = ""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def load_overload(self, signature: Any, context: Any) -> Any:
        if not self._cache_path:
            super().__init__(self._function)
        rtsys.initialize(context)  # numba's own method would also import the compiler, which a cache hit does not need.
        try:
            overload = self._load_overload(signature, context)
        except Exception as error:  # Unpickling corrupt bytes can raise any exception.
            _log_once(logging.WARNING, f"The kernel cache {self.cache_path} cannot be read ({error}). Recompiling.")
            self._delete_files()
            return None
        if overload is None:
            _log_once(logging.INFO, "Compiling kernels for the first run. Later runs load them from the cache.")
        return overload

    def save_overload(self, signature: Any, result: Any) -> None:
        try:
            super().save_overload(signature, result)
        except Exception as error:  # Saving also reads the index, which may be corrupt and read-only.
            problem = f"The kernel cache {self.cache_path} cannot be written ({error}), so each start compiles."
            _log_once(logging.WARNING, f"{problem} Set NUMBA_CACHE_DIR to a writable directory.")
            self._delete_files()

    def _delete_files(self) -> None:
        """Delete this kernel's files. An orphaned data file could later be indexed under another signature."""
        with suppress(OSError):
            for path in Path(self.cache_path).glob(f"{self._impl.filename_base}.*nb[ic]"):
                path.unlink()


def _log_once(level: int, message: str) -> None:
    if level not in _logged_levels:
        _logged_levels.add(level)
        _logger.log(level, message)
