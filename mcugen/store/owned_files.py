"""Replacing a set of generated files in a folder that may also hold the user's own.

A file counts as generated only while its content has a digest that was noted when it was written.
"""

import contextlib
import hashlib
import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath, PureWindowsPath

import msgspec

from mcugen import limits
from mcugen.errors import McugenError
from mcugen.files import write_whole

Digests = dict[str, set[str]]  # by path within the folder, with forward slashes


@dataclass(frozen=True)
class Changes:
    files: tuple[Path, ...]  # up to date now
    kept: tuple[Path, ...]  # edited by the user, so neither replaced nor removed
    removed: tuple[Path, ...]


def digest(content: bytes) -> str:
    """Line ends do not count, since git may change them in a checkout."""
    return hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()


def read_small(path: Path, limit: int) -> bytes:
    try:
        if path.exists() and not path.is_file():
            raise McugenError(f"cannot read {path}: it is not a file")
        limits.check(str(path), path.stat().st_size, limit, "bytes")
        return path.read_bytes()
    except OSError as error:
        raise McugenError(f"cannot read {path}: {error.strerror}") from error


def stays_inside(relative: str) -> bool:
    """Whether a path from a file names something below the folder, on any system."""
    as_windows = PureWindowsPath(relative)
    return bool(as_windows.parts) and relative.isprintable() and not as_windows.anchor and ".." not in as_windows.parts


def replace_files(
    folder: Path, files: Mapping[str, bytes], owned: Digests, editable: Collection[str], journal: Path
) -> Changes:
    """Write `files` and remove the other owned ones. An edit to an `editable` file stays; any other is an error.

    The journal exists while files are being swapped, so that the next run knows both sets if this one is killed.
    """
    owned = _merged(owned, _read_journal(journal))
    found = {name: _content(folder, name) for name in [*files, *owned] if _exists(folder / name)}
    ours = {name: old for name, old in found.items() if old is not None and digest(old) in owned.get(name, ())}
    same = {
        name for name, old in found.items() if name in files and old is not None and digest(old) == digest(files[name])
    }
    foreign = [name for name in found if name not in ours and name not in same]
    for name in foreign:
        if name in files and not (name in editable and name in owned):
            why = "was changed after it was exported" if name in owned else "was not written by this export"
            raise McugenError(f"{folder / name} {why}: move or delete it, or choose another folder or --name")
    if fresh := {name: new for name, new in files.items() if name not in same and name not in foreign}:
        pending = _merged(owned, {name: {digest(new)} for name, new in files.items()})
        _swap(folder, fresh, ours, journal, pending)
    stale = [name for name in ours if name not in files and (folder / name).resolve().is_relative_to(folder.resolve())]
    for name in stale:
        _remove(folder, name)
    journal.unlink(missing_ok=True)
    paths = ([name for name in files if name not in foreign], foreign, stale)
    return Changes(*(tuple(folder / name for name in names) for names in paths))


def _exists(path: Path) -> bool:
    return path.is_symlink() or path.exists()


def _content(folder: Path, name: str) -> bytes | None:
    """None for what export never makes: a folder, a huge file, or a link."""
    path = folder / name
    plain = path.is_file() and not path.is_symlink()
    return read_small(path, limits.SOURCE_BYTES) if plain and path.stat().st_size <= limits.SOURCE_BYTES else None


def _merged(first: Digests, second: Digests) -> Digests:
    return {name: first.get(name, set()) | second.get(name, set()) for name in [*first, *second] if stays_inside(name)}


def _read_journal(journal: Path) -> Digests:
    if not _exists(journal):
        return {}
    try:
        return msgspec.json.decode(read_small(journal, limits.DESCRIPTION_BYTES), type=Digests)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise McugenError(f"{journal} was not written by this export: move or delete it") from error


def _swap(folder: Path, fresh: dict[str, bytes], old: dict[str, bytes], journal: Path, pending: Digests) -> None:
    """Where a rename fails or is interrupted part way, put the earlier files back."""
    was_whole = not journal.exists()
    noted = json.dumps({name: sorted(digests) for name, digests in pending.items()}).encode()
    try:
        write_whole({journal: noted, **{folder / name: content for name, content in fresh.items()}})
    except BaseException:
        with contextlib.suppress(McugenError, OSError):
            swapped = [name for name in fresh if _content(folder, name) == fresh[name]]
            write_whole({folder / name: old[name] for name in swapped if name in old})
            for name in set(swapped) - set(old):
                _remove(folder, name)
            if was_whole:
                journal.unlink(missing_ok=True)
        raise


def _remove(folder: Path, name: str) -> None:
    """A file, and the folders that this leaves empty."""
    (folder / name).unlink()
    with contextlib.suppress(OSError):
        for parent in PurePosixPath(name).parents[:-1]:
            (folder / parent).rmdir()
