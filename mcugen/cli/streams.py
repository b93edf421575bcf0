"""Keeps a closed or broken stdout or stderr from costing any work.

A command prints its result on stdout after it has saved its files, so that stream may fail. Progress comes before, on
stderr, which therefore never does.
"""

import contextlib
import io
import os
import sys
from collections.abc import Callable, Iterator
from typing import Any, TextIO, cast


class _Unfailing:
    """A stream that writes to nowhere from its first failure on."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        self._try(lambda: self._stream.write(text))
        return len(text)

    def flush(self) -> None:
        self._try(self._stream.flush)

    def _try(self, action: Callable[[], object]) -> None:
        try:
            action()
        except OSError:
            with open(os.devnull, "wb") as nowhere:  # noqa: PTH123
                os.dup2(nowhere.fileno(), self._stream.fileno())


@contextlib.contextmanager
def forgiving_streams() -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        # Python has None for a stream that was closed at the start. The stand-in also takes its free descriptor.
        output, errors = (
            stream or stack.enter_context(open(os.devnull, "w", encoding="utf-8"))  # noqa: PTH123
            for stream in (sys.stdout, sys.stderr)
        )
        if isinstance(output, io.TextIOWrapper):
            output.reconfigure(errors="backslashreplace")  # a class name need not exist in the console's code page
        if sys.stdout is None:
            stack.enter_context(contextlib.redirect_stdout(output))
        with contextlib.redirect_stderr(cast(TextIO, _Unfailing(errors))):
            yield
