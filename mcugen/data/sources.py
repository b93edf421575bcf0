"""What a source is (a name, a file or a folder), which parts it has, and which reader each needs."""

import functools
import os
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from mcugen.data import arrays, clips, edge_impulse, idx, images, sound
from mcugen.data.downloads import DOWNLOADS, fetch
from mcugen.data.labels import file_name, match_classes
from mcugen.data.logs import read_tables
from mcugen.data.pool import Pool
from mcugen.data.request import Request
from mcugen.errors import McugenError, UsageError
from mcugen.files import PathLike

SAMPLE = "mnist-sample"
TABLE_SUFFIXES = {".csv", ".tsv", ".tab"}
TEXT_SUFFIXES = TABLE_SUFFIXES | {".txt", ".dat", ".data", ".log"}
_SOUND = clips.read_clips, sound.SUFFIXES
_FIRST_CHOICES = (images.read_images, images.SUFFIXES), (read_tables, TABLE_SUFFIXES)
_LAST_CHOICES = (read_tables, TEXT_SUFFIXES), (read_tables, {".json"})  # beside other files, these are notes
_PROSE = re.compile(r"(?i)(read_?me|licen[cs]e|notes?)\b.*\.(txt|json)$")
_PARTS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}

Reader = Callable[[Request], Pool]


def find_parts(source: PathLike) -> dict[str, Reader]:
    """Readers by part: `train`, `validation` and `test` where the source tells them apart, else `all`."""
    path, name = Path(source), os.fspath(source).lower()
    if name == SAMPLE and not path.exists():
        return _folder_parts(Path(__file__).parent / "mnist_sample")
    if name in DOWNLOADS and not (path.is_dir() and idx.find_idx(path)):  # `-o mnist` must not hide the name
        return _idx_parts(fetch(name), list(DOWNLOADS[name].classes))
    if not path.exists():
        raise McugenError(f"{path} does not exist: data is a file, a folder, {', '.join(DOWNLOADS)} or {SAMPLE}")
    return _folder_parts(path) if path.is_dir() else _file_parts(path)


def _file_parts(path: Path) -> dict[str, Reader]:
    suffix = path.suffix.lower()
    if suffix == ".npz":
        return {part: functools.partial(arrays.read_npz, path, part) for part in arrays.npz_parts(path)}
    if suffix == ".npy":
        return {"all": functools.partial(arrays.read_npy, path)}
    if suffix in images.SUFFIXES:
        return {"all": functools.partial(images.read_images, {path: None})}
    if suffix in sound.SUFFIXES:
        return {"all": functools.partial(clips.read_clips, {path: None})}
    if suffix in TEXT_SUFFIXES or suffix == ".json":
        return {"all": functools.partial(read_tables, {path: None})}
    if "ubyte" in path.name:
        raise McugenError(f"{path} is one IDX file: give the folder that holds the images and their labels")
    raise McugenError(
        f"{path} is not a kind of data that mcugen reads: save it as .csv, .tsv, .npz, .npy, .png or .wav"
    )


def _idx_parts(folder: Path, classes: list[str]) -> dict[str, Reader]:
    def read(files: dict[str, Path], request: Request) -> Pool:
        x, y = idx.read_pair(files)
        pool = arrays.array_pool(files["images"], x, y, request)
        if x.dtype == "u1" and x.ndim > 2:
            pool = replace(pool, x=x.reshape(*x.shape[:3], -1), kind="pictures")
        return arrays.with_classes(pool, classes) if classes else pool

    return {part: functools.partial(read, files) for part, files in idx.find_idx(folder).items()}


def _visible(name: str) -> bool:
    return not name.startswith(".") and name.lower() not in ("__macosx", "thumbs.db", "desktop.ini")


def _folder_parts(folder: Path) -> dict[str, Reader]:
    for place in folder, folder / "raw":  # the second is torchvision's
        if place.is_dir() and (parts := _idx_parts(place, [])):
            return parts
    named = {
        _PARTS[entry.stem.lower()]: entry
        for entry in sorted(folder.iterdir())
        if entry.stem.lower() in _PARTS and (entry.is_dir() or entry.suffix.lower() in TEXT_SUFFIXES)
    }
    subfolders = (
        entry for entry in folder.iterdir() if entry.is_dir() and not clips.NOISE_FOLDER.fullmatch(entry.name)
    )
    others = any(_visible(entry.name) and entry not in named.values() for entry in subfolders)
    train = named.get("train")
    if not train or (others and train.is_dir() and not any(map(Path.is_dir, train.iterdir()))):  # bus, car, train
        return _indexed_parts(folder) or {"all": functools.partial(_read_folder, folder)}
    if train.is_file() and len(named) == 1 and len(list(folder.glob("*" + train.suffix))) > 1:  # bus.csv, train.csv
        return {"all": functools.partial(_read_folder, folder)}
    return {
        part: functools.partial(_read_folder, entry) if entry.is_dir() else _file_parts(entry)["all"]
        for part, entry in named.items()
    }


def _indexed_parts(folder: Path) -> dict[str, Reader]:
    """The parts of a folder whose index, or whose lists, say which files are for testing."""
    parts = {path: _PARTS.get(name, "train") for path, name in edge_impulse.categories(folder).items()}
    parts = parts or _listed_parts(folder)
    members = {part: {path for path in parts if parts[path] == part} for part in sorted(set(parts.values()))}
    readers: dict[str, Reader] = {part: functools.partial(_read_folder, folder, only=members[part]) for part in members}
    return readers if len(readers) > 1 else {}


def _listed_parts(folder: Path) -> dict[Path, str]:
    """The paths in the lists are only compared, never opened."""
    listed = {
        folder / line.strip(): part
        for name, part in clips.LISTS.items()
        if (folder / name).is_file()
        for line in (folder / name).read_text("utf-8-sig", "replace").splitlines()
    }
    return {path: listed.get(path, "train") for path, name in _files(folder).items() if name} if listed else {}


def sound_files(source: PathLike) -> list[Path]:
    """All that a source names, if it is sound; else none."""
    if not (path := Path(source)).is_dir():
        return [path] * (path.suffix.lower() in sound.SUFFIXES)
    return [file for file in _files(path) if file.suffix.lower() in sound.SUFFIXES]


def noise_files(source: PathLike) -> list[Path]:
    """Those in a folder such as `_background_noise_`, beside the classes or the parts, or in the training part."""
    top = Path(source)
    parents = [top, *(entry for entry in sorted(top.glob("*/")) if _PARTS.get(entry.name.lower()) == "train")]
    folders = (entry for parent in parents for entry in sorted(parent.glob("*/")))
    return [path for folder in folders if clips.NOISE_FOLDER.fullmatch(folder.name) for path in sound_files(folder)]


def _files(folder: Path) -> dict[Path, str | None]:
    """Every visible file, in one order on every system, with the name of the top subfolder that holds it."""
    found: dict[Path, str | None] = {}
    for entry in sorted(filter(_visible, (path.name for path in folder.iterdir()))):
        if (folder / entry).is_file():
            found[folder / entry] = None
        name = file_name(entry)
        for parent, subfolders, names in os.walk(folder / entry):
            subfolders[:] = sorted(filter(_visible, subfolders))
            found |= {Path(parent, file): name for file in sorted(filter(_visible, names))}
    return found


def _read_folder(folder: Path, request: Request, only: set[Path] | None = None) -> Pool:
    """Sound, images or tables: those in subfolders, which name their classes, or else those at the top."""
    every = {path: name for path, name in _files(folder).items() if only is None or path in only}
    counts = Counter(path.suffix.lower() for path in every)
    sounds, *rivals = (sum(counts[suffix] for suffix in wanted) for _, wanted in (_SOUND, *_FIRST_CHOICES))
    if is_sound := sounds >= max(*rivals, 1):  # a stray file of another kind decides nothing
        every = {path: name for path, name in every.items() if not clips.NOISE_FOLDER.fullmatch(name or "")}
    nested = {path: name for path, name in every.items() if name}
    suffixes = {path: "" if _PROSE.match(path.name) else path.suffix.lower() for path in every}
    choices = (
        (reader, files)
        for kinds in ([_SOUND] * is_sound, _FIRST_CHOICES, _LAST_CHOICES)
        for among in (nested, every)
        for reader, wanted in kinds
        if (files := {path: name for path, name in among.items() if suffixes[path] in wanted})
    )
    if not (choice := next(choices, None)):
        remedy = ": export them as JSON or CSV, not CBOR" * (".cbor" in suffixes.values())
        raise McugenError(f"{folder} holds no IDX files, images, WAV or FLAC files or CSV tables{remedy}")
    reader, files = choice
    if reader is read_tables and request.label:
        files = dict.fromkeys(files)
    elif not any(files.values()) and (named := _exported_classes(folder, list(files), request)):
        files, request = dict(named), replace(request, edge_impulse=True)
    elif request.task == "regression" and request.labels == "needed" and any(files.values()) and not request.in_a_row:
        raise UsageError(f"the subfolders of {folder} are classes: a regression needs a --label column, or an .npz")
    elif request.shape is None and any(files.values()):
        for name in sorted(set(map(str, nested.values())) - set(files.values())):
            raise McugenError(f"{folder / name} holds no files like {next(iter(files)).name}: convert or remove it")
    pool = reader(files, request)
    if others := [path for path in every if path not in files and path.name != edge_impulse.INDEX]:
        return replace(pool, notes=(*pool.notes, f"passed over {len(others):,} other files, such as {others[0]}"))
    return pool


def _exported_classes(folder: Path, paths: list[Path], request: Request) -> dict[Path, str] | None:
    """Names such as `log.2024.csv` or `IMG.1.png` are not taken for classes."""
    if request.task == "regression" or request.labels == "unread" or not (named := edge_impulse.classes(folder, paths)):
        return None
    names = sorted(set(named.values()))
    is_export = (folder / edge_impulse.INDEX).is_file() or folder.name.lower() in _PARTS
    if request.shape:
        return named if is_export or max(match_classes(names, request.classes)) >= 0 else None
    return named if len(names) > 1 and (is_export or len(names) < len(named)) else None
