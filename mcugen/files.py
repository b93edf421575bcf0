"""Writing files so that a failure leaves the earlier ones whole, and finding the bundled folders."""

import contextlib
import os
import secrets
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from mcugen.errors import McugenError

PathLike = str | os.PathLike[str]
LOCK, LOCK_SECONDS = ".mcugen.lock", 60


def write_whole(files: Mapping[Path, bytes], deleting: Iterable[Path] = ()) -> None:
    """Write every file beside its place; only then delete, and rename in order. A full disk changes nothing."""
    drafts = {path: path.with_name(f".{secrets.token_hex(6)}.part") for path in files}
    try:
        for path, draft in drafts.items():
            if path.is_dir():
                raise McugenError(f"cannot write {path}: it is a folder")
            path.parent.mkdir(parents=True, exist_ok=True)
            with draft.open("xb") as stream:
                stream.write(files[path])
                stream.flush()
                os.fsync(stream.fileno())
        for path in deleting:
            path.unlink(missing_ok=True)
        for path, draft in drafts.items():
            draft.replace(path)
    except OSError as error:
        raise McugenError(f"cannot write {path}: {error.strerror}") from error
    finally:
        for draft in filter(Path.exists, drafts.values()):
            draft.unlink()


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep other writers out of a folder. The system frees the lock of a process that is killed."""
    from filelock import FileLock, Timeout  # slow to import

    with contextlib.ExitStack() as stack:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            stack.enter_context(FileLock(folder / LOCK, LOCK_SECONDS))
        except Timeout as error:
            raise McugenError(f"another mcugen is writing to {folder}: try again when it has ended") from error
        except OSError as error:
            raise McugenError(f"cannot write {folder}: {error.strerror}") from error
        try:
            yield
        finally:
            # While it is held, since filelock drops a lock on a deleted file. On Windows, filelock deletes it.
            with contextlib.suppress(OSError):
                (folder / LOCK).unlink()


def scratch_folder(within: Path | None = None) -> "tempfile.TemporaryDirectory[str]":
    """Windows cannot delete a file that a virus scanner or a dying compiler holds, and that must cost no result."""
    return tempfile.TemporaryDirectory(prefix="mcugen-", dir=within, ignore_cleanup_errors=True)


def bundled(folder: str) -> Path:
    """`templates` or `firmware`: at the top of a checkout, inside the package in a wheel."""
    package = Path(__file__).parent
    in_wheel = package / "_bundled" / folder
    return in_wheel if in_wheel.is_dir() else package.parent / folder
