"""The CPUs that mcugen tunes for: a file each, in firmware/cpus."""

import re
from pathlib import Path
from typing import Any

import msgspec

from mcugen import limits
from mcugen.errors import McugenError, UsageError
from mcugen.files import bundled
from mcugen.targets.target import Target
from mcugen.toml_file import TOML_FILES, overlaid, read_toml

DEFAULT_CPU = "portable"
NO_ESP8266 = (
    "an ESP8266 keeps constants in RAM, as its flash can be read only in whole words, so mcugen's RAM figures and "
    "limits would not hold there: see 'What it assumes' in docs/c-interface.md"
)
FLASHES = read_toml(bundled("firmware") / "flash.toml", limits.BOARD_FILE_BYTES)


def flash_table(flash: object) -> object:
    """The keys of a `Flash`, where a file gives a chip's name in their place."""
    if not isinstance(flash, str):
        return flash
    if flash not in FLASHES:
        raise McugenError(f"flash must be a table, or one of {', '.join(FLASHES)}")
    return {**FLASHES[flash], "name": flash}


def read_cpus(folder: Path) -> dict[str, Target]:
    def table(name: str) -> dict[str, Any]:
        own = {"aliases": [], **read_toml(folder / f"{name}.toml", limits.BOARD_FILE_BYTES), "name": name}
        if "flash" in own:
            own["flash"] = list(map(flash_table, own["flash"]))
        return overlaid(table(own.pop("based_on")), own) if "based_on" in own else own

    names = sorted((path.stem for path in folder.glob(TOML_FILES)), key=lambda name: (name != DEFAULT_CPU, name))
    return {name: msgspec.convert(table(name), Target) for name in names}


CPUS = read_cpus(bundled("firmware") / "cpus")


def refuse_esp8266(name: str) -> None:
    """`name` is that of a CPU, a board or a compiler."""
    if re.search("esp8266|esp8285|lx106", name, re.IGNORECASE):
        raise UsageError(NO_ESP8266)


def find_cpu(name: str) -> Target:
    refuse_esp8266(name)
    for cpu in CPUS.values():
        if name.lower() in (cpu.name, *cpu.aliases):
            return cpu
    raise UsageError(f"unknown target {name!r}: choose from {', '.join(CPUS)}")
