"""A way for the command line to watch a long load."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextvars import ContextVar
from pathlib import Path

MANY_FILES = 200

Watcher = Callable[[Sequence[Path]], Iterable[Path]]
_WATCHER: ContextVar[Watcher | None] = ContextVar("watcher", default=None)


@contextlib.contextmanager
def watching(watcher: Watcher) -> Iterator[None]:
    """Many files that are read inside this block pass through `watcher`."""
    token = _WATCHER.set(watcher)
    try:
        yield
    finally:
        _WATCHER.reset(token)


def watched(paths: Sequence[Path]) -> Iterable[Path]:
    watcher = _WATCHER.get()
    return watcher(paths) if watcher and len(paths) >= MANY_FILES else paths
