"""Export never deletes or overwrites a file that it did not write, and a failure leaves earlier output whole."""

import errno
import itertools
import json
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from mcugen import export_model, files, save_model
from mcugen.errors import McugenError
from mcugen.store.export_folder import read_export
from mcugen.store.owned_files import digest

SKETCH = "examples/nerve_example/nerve_example.ino"


def put(path, content=b"mine"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path


def test_a_second_export_replaces_the_first_and_nothing_else(model, other_model, folder, tmp_path, snapshot):
    put(folder / "main.c")
    export_model(model, folder, name="other")
    others = snapshot()
    export_model(model, folder)
    export_model(other_model, folder)
    export_model(other_model, tmp_path / "fresh")
    assert snapshot() == others | snapshot(tmp_path / "fresh")


def test_files_that_stay_the_same_are_not_touched(model, folder):
    source = export_model(model, folder).source
    os.utime(source, (1000, 1000))
    export_model(model, folder)
    assert source.stat().st_mtime == 1000


@pytest.mark.parametrize(
    "file", ["src/nerve.c", "src/nerve.h", "CMakeLists.txt", "nerve.mcugen.json", "nerve.mcugen.npz"]
)
def test_a_users_file_in_the_way_stops_the_export(model, folder, snapshot, file):
    put(folder / file)
    with pytest.raises(McugenError, match="was not written by this export"):
        export_model(model, folder, format="cmake")
    assert snapshot() == {file: b"mine"}


def test_another_exports_manifest_is_in_the_way_too(model, folder, snapshot):
    export_model(model, folder, format="arduino", name="first")
    before = snapshot()
    with pytest.raises(McugenError, match=r"library\.properties was not written"):
        export_model(model, folder, format="arduino", name="second")
    assert snapshot() == before


def test_edited_c_stops_the_export_until_it_is_moved(model, other_model, folder, snapshot):
    source = put(export_model(model, folder).source)
    before = snapshot()
    with pytest.raises(McugenError, match=r"nerve\.c was changed after it was exported"):
        export_model(other_model, folder)
    assert snapshot() == before
    source.unlink()
    assert export_model(other_model, folder).source.exists()


def test_a_checkout_with_other_line_ends_is_not_an_edit(model, other_model, folder):
    for path in export_model(model, folder).files:
        if path.suffix != ".npz":
            path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert export_model(other_model, folder).kept == ()


def test_an_edited_example_stays_while_the_model_is_updated(cli, model, other_model, folder, tmp_path):
    export_model(model, folder, format="arduino")
    sketch, before = put(folder / SKETCH), read_export(folder).hash
    save_model(other_model, tmp_path / "m.npz")
    for _ in range(2):
        assert (
            f"left {sketch} as it is" in cli("export", tmp_path / "m.npz", "-o", folder, "--format", "arduino").stderr
        )
    assert sketch.read_bytes() == b"mine"
    assert read_export(folder).hash != before


def test_a_change_of_format_removes_only_unedited_files(model, folder, tmp_path, snapshot):
    export_model(model, folder, format="cmake")
    put(folder / "examples/main.c")
    put(folder / "src/notes.txt")
    assert export_model(model, folder).kept == (folder / "examples/main.c",)
    export_model(model, tmp_path / "fresh")
    assert snapshot() == snapshot(tmp_path / "fresh") | {"examples/main.c": b"mine", "src/notes.txt": b"mine"}
    assert not (folder / "zephyr").exists()


def test_a_record_cannot_claim_files_outside_its_folder(model, folder, tmp_path):
    export_model(model, folder)
    outside, record = put(tmp_path / "thesis.txt"), json.loads((folder / "nerve.mcugen.json").read_text())
    (folder / "link").symlink_to(tmp_path)
    record["files"] |= dict.fromkeys(["../thesis.txt", str(outside), "link/thesis.txt", "", "\0"], digest(b"mine"))
    (folder / "nerve.mcugen.json").write_text(json.dumps(record))
    assert export_model(model, folder).removed == ()
    assert outside.read_bytes() == b"mine"


def test_a_linked_folder_of_the_users_can_be_exported_to_again(model, other_model, folder, tmp_path):
    (tmp_path / "sources").mkdir()
    folder.mkdir()
    (folder / "src").symlink_to(tmp_path / "sources")
    before = export_model(model, folder, format="cmake").source.read_bytes()
    assert export_model(other_model, folder, format="cmake").source.read_bytes() != before


def test_a_link_in_place_of_a_file_is_left_alone(model, folder, tmp_path):
    folder.mkdir()
    (folder / "nerve.c").symlink_to(tmp_path / "nowhere")
    with pytest.raises(McugenError, match="was not written by this export"):
        export_model(model, folder)
    assert (folder / "nerve.c").is_symlink()


def test_a_file_in_place_of_the_folder(model, folder):
    with pytest.raises(McugenError, match="not a folder"):
        export_model(model, put(folder))
    assert folder.read_bytes() == b"mine"


@pytest.mark.parametrize("step", [(os, "fsync"), (Path, "replace")], ids=["writing", "renaming"])
@pytest.mark.parametrize("failure", [OSError(errno.ENOSPC, "No space left"), KeyboardInterrupt()], ids=repr)
def test_a_failure_at_any_step_leaves_the_earlier_export(
    model, other_model, folder, snapshot, monkeypatch, step, failure
):
    export_model(model, folder)
    before, real = snapshot(), getattr(*step)
    for failing in range(6):  # files
        calls = itertools.count()

        def flaky(*arguments, calls=calls, failing=failing):
            if next(calls) == failing:
                raise failure
            return real(*arguments)

        monkeypatch.setattr(*step, flaky)
        with pytest.raises((McugenError, KeyboardInterrupt)):
            export_model(other_model, folder, format="arduino")
        assert snapshot() == before


KILLED = """
import itertools, os, pathlib, sys, mcugen
owner, name = (os, "fsync") if sys.argv[3] == "writing" else (pathlib.Path, "replace")
real, calls = getattr(owner, name), itertools.count()
setattr(owner, name, lambda *arguments: os._exit(9) if next(calls) == 2 else real(*arguments))
mcugen.export_model(sys.argv[1], sys.argv[2])
"""


def kill_export(model, folder, moment):
    save_model(model, folder.parent / "m.npz")
    assert subprocess.run([sys.executable, "-c", KILLED, folder.parent / "m.npz", folder, moment]).returncode == 9


def test_a_kill_while_writing_leaves_the_earlier_export(model, other_model, folder, snapshot):
    export_model(model, folder)
    before, hash_before = snapshot(), read_export(folder).hash
    kill_export(other_model, folder, "writing")
    assert before.items() <= snapshot().items()
    assert read_export(folder).hash == hash_before


def test_a_kill_between_two_renames_is_noticed_and_mended(model, other_model, folder):
    export_model(model, folder)
    hash_before = read_export(folder).hash
    kill_export(other_model, folder, "renaming")
    with pytest.raises(McugenError, match="stopped part way"):
        read_export(folder)
    export_model(model, folder)
    assert read_export(folder).hash == hash_before


class Killed(BaseException):
    pass


@pytest.mark.parametrize("steps", range(14))
def test_after_a_kill_at_any_step_no_files_are_mixed_and_any_export_mends_it(
    model, other_model, folder, tmp_path, snapshot, monkeypatch, steps
):
    export_model(other_model, tmp_path / "new", format="cmake")
    export_model(model, folder)
    old, new, calls = snapshot(), snapshot(tmp_path / "new"), itertools.count()

    def until_killed(real):
        def step(*arguments, **options):
            if next(calls) >= steps:
                raise Killed
            return real(*arguments, **options)

        return step

    with monkeypatch.context() as patch, pytest.raises(Killed):
        for name in ("replace", "unlink"):
            patch.setattr(Path, name, until_killed(getattr(Path, name)))
        export_model(other_model, folder, format="cmake")
        raise Killed
    left = {name: content for name, content in snapshot().items() if not Path(name).name.startswith(".")}
    assert left.items() <= old.items() or left.items() <= new.items()
    export_model(model, folder)
    assert {name: content for name, content in snapshot().items() if not name.endswith(".part")} == old


def test_the_marker_of_a_killed_version_1_export_is_mended(model, other_model, folder, snapshot):
    export_model(model, folder)
    before = snapshot()
    put(folder / "nerve.c", b"of the killed export")
    put(folder / "nerve.mcugen.unfinished", json.dumps({"nerve.c": [digest(b"of the killed export")]}).encode())
    with pytest.raises(McugenError, match="stopped part way"):
        read_export(folder)
    export_model(model, folder)
    assert snapshot() == before


def test_exports_at_once_take_turns(model, other_model, folder, tmp_path, snapshot, monkeypatch):
    models, start, writers, real = [model, other_model] * 2, threading.Barrier(4), [], Path.replace
    for index in (0, 1):
        export_model(models[index], tmp_path / str(index))

    def together(path):
        start.wait(60)
        return files.locked(path)

    def slowly(*arguments):
        writers.append(threading.get_ident())
        time.sleep(0.02)
        return real(*arguments)

    monkeypatch.setattr("mcugen.store.export_folder.locked", together)
    monkeypatch.setattr(Path, "replace", slowly)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(export_model, models, [folder] * 4))
    assert len(list(itertools.groupby(writers))) == len(set(writers)) > 1
    assert snapshot() in (snapshot(tmp_path / "0"), snapshot(tmp_path / "1"))


def test_a_folder_that_stays_locked_is_an_error(model, folder, monkeypatch):
    monkeypatch.setattr(files, "LOCK_SECONDS", 0.1)
    with files.locked(folder), pytest.raises(McugenError, match="another mcugen is writing"):
        export_model(model, folder)
