"""Keep compiled kernels on disk, for every process of one user on one machine.

Numba's own cache goes by the path and content of a kernel's one file. It would miss a change in
a helper's file, and never be hit from a zip, which gets a new path with every application. This
one goes by the content of all the files that kernels are compiled from.
"""

from __future__ import annotations

import hashlib
import os
import pickle
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from importlib import resources
from pathlib import Path
from typing import IO, Any

import llvmlite
import numba
import numpy as np
from numba.core import serialize, sigutils
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.registry import cpu_target

# Compiled code holds functions, constants and tuple layouts from these packages alone.
COMPILED_FROM = ("kernels", "space")
# Another process that has taken this long over one kernel has probably been suspended.
_PATIENCE_SECONDS = 60
_NUMBA_SETTINGS: Any = numba.config
# On Windows, each user has a temporary folder of their own.
_USER = 0 if sys.platform == "win32" else os.geteuid()


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]


def _source_digest() -> str:
    package = resources.files("te2rules_spark")
    files = [file for name in COMPILED_FROM for file in (package / name).iterdir()]
    return _digest(*sorted((file.name, file.read_bytes()) for file in files if file.is_file()))


# This is read on import, since an upgrade may replace the files under a running notebook.
_SOURCE = _source_digest()


@cache
def cache_folder() -> Path | None:
    """The folder for this code on this processor, in the first place that is the user's own."""
    versions = sys.version, numba.__version__, llvmlite.__version__, np.__version__
    processor = cpu_target.target_context.codegen().magic_tuple()
    name = _digest(_SOURCE, versions, processor, _NUMBA_SETTINGS.OPT, _NUMBA_SETTINGS.BOUNDSCHECK)
    for place in _places():
        with suppress(OSError):
            folder = place / f"te2rules_spark-{_USER}" / name
            folder.parent.mkdir(0o700, parents=True, exist_ok=True)
            if _is_private(folder.parent.lstat()):
                folder.mkdir(0o700, exist_ok=True)
                tempfile.TemporaryFile(dir=folder).close()
                return folder
    return None


def _places() -> Iterator[Path]:
    if _NUMBA_SETTINGS.CACHE_DIR:
        yield Path(_NUMBA_SETTINGS.CACHE_DIR).absolute()
    with suppress(RuntimeError):  # An executor may have no home.
        yield Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    with suppress(OSError):
        yield Path(tempfile.gettempdir())


def _is_private(status: os.stat_result) -> bool:
    """Whether no other user can write to a file. What is loaded from the cache is run."""
    return sys.platform == "win32" or (status.st_uid == _USER and not status.st_mode & 0o022)


def is_cached(function: Callable[..., Any]) -> bool:
    """Whether a kernel has been kept, for any types of arguments."""
    folder = cache_folder()
    return folder is not None and any(folder.glob(f"{_name_of(function)}-*.code"))


def _name_of(function: Callable[..., Any]) -> str:
    return f"{function.__module__.rpartition('.')[2]}.{function.__name__}"


class CodeCache(NullCache):
    """One kernel's machine code, in a file per signature. Numba loads and saves through it."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._name = _name_of(function)

    def load_overload(self, signature: Any, context: Any) -> CompileResult | None:
        context.refresh()
        # A file that is absent or damaged is no error, as the kernel can be compiled again.
        with suppress(Exception), self._path(signature).open("rb") as file:
            if _is_private(os.fstat(file.fileno())):
                return CompileResult._rebuild(context, *pickle.load(file))
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if compiled.library.has_dynamic_globals:  # It holds addresses in this process.
            return
        with suppress(OSError):
            path = self._path(signature)
            with tempfile.TemporaryDirectory(dir=path.parent) as folder:
                draft = Path(folder, path.name)
                draft.touch(0o600)
                draft.write_bytes(serialize.dumps(compiled._reduce()))
                draft.replace(path)

    @contextmanager
    def turn_to_compile(self, signature: Any) -> Iterator[None]:
        """Wait for any process that is compiling the same kernel, so as to load its result."""
        with ExitStack() as held:
            with suppress(OSError):
                if not (path := self._path(signature)).exists():
                    _lock(held.enter_context(path.with_suffix(".lock").open("ab")))
            yield

    def _path(self, signature: Any) -> Path:
        if (folder := cache_folder()) is None:
            raise FileNotFoundError("There is no folder for compiled kernels.")
        arguments = map(str, sigutils.normalize_signature(signature)[0])
        return folder / f"{self._name}-{_digest(*arguments)}.code"


def _lock(file: IO[bytes]) -> None:
    """The lock ends when the file is closed, or its process dies."""
    if sys.platform == "win32":
        return
    import fcntl

    deadline = time.monotonic() + _PATIENCE_SECONDS
    while time.monotonic() < deadline:
        with suppress(BlockingIOError):
            return fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        time.sleep(0.02)
