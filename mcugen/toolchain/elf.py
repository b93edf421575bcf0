"""What a linked program takes in memory, and where its symbols are."""

from dataclasses import dataclass
from pathlib import Path

from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile
from elftools.elf.sections import SymbolTableSection


@dataclass(frozen=True)
class Section:
    name: str
    address: int
    size: int
    data: bytes  # empty if it starts as zeros
    writable: bool


@dataclass(frozen=True)
class Symbol:
    address: int  # without the Thumb bit
    size: int


@dataclass(frozen=True)
class Image:
    sections: tuple[Section, ...]  # those that take memory on the chip
    functions: dict[str, Symbol]

    @property
    def flash(self) -> int:
        """Bytes of code, constants and initial data."""
        return sum(len(section.data) for section in self.sections)

    @property
    def static_ram(self) -> int:
        return sum(section.size for section in self.sections if section.writable)

    def string_at(self, address: int) -> bytes:
        """The C string there; empty if the address is outside the program."""
        holders = (section for section in self.sections if 0 <= address - section.address < len(section.data))
        return next((each.data[address - each.address :].partition(b"\0")[0] for each in holders), b"")


def read_image(path: Path) -> Image:
    sections, functions = [], {}
    with path.open("rb") as stream:
        for section in ELFFile(stream).iter_sections():
            if section["sh_flags"] & SH_FLAGS.SHF_ALLOC and section["sh_size"]:
                data = b"" if section["sh_type"] == "SHT_NOBITS" else section.data()
                writable = bool(section["sh_flags"] & SH_FLAGS.SHF_WRITE)
                sections.append(Section(section.name, section["sh_addr"], section["sh_size"], data, writable))
            elif isinstance(section, SymbolTableSection):
                for symbol in section.iter_symbols():
                    if symbol["st_info"]["type"] == "STT_FUNC":
                        functions[symbol.name] = Symbol(symbol["st_value"] & ~1, symbol["st_size"])
    return Image(tuple(sections), functions)
