"""A board, as data. The fields are the keys of a board file; each annotation says which values are allowed."""

from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from mcugen.errors import McugenError
from mcugen.files import bundled
from mcugen.targets.cost import Flash
from mcugen.targets.cpus import find_cpu
from mcugen.targets.target import Target
from mcugen.toml_file import TomlTable

FIRMWARE = bundled("firmware").absolute()

Address = Annotated[int, Meta(ge=0, lt=1 << 32)]
Size = Annotated[int, Meta(ge=1, lt=1 << 32)]
Word = Annotated[str, Meta(pattern=r"^[A-Za-z0-9][A-Za-z0-9_+,=.-]*\Z", max_length=100)]
Text = Annotated[str, Meta(pattern=r"^[^\x00-\x1f]+\Z", max_length=1000)]
Macro = Annotated[str, Meta(pattern=r"^[A-Z][A-Z0-9_]*\Z")]
UsbId = Annotated[str, Meta(pattern=r"^[0-9a-fA-F]{4}:([0-9a-fA-F]{4}|\*)\Z")]

# What the harness takes beside the model and its two buffers, in bytes: (RAM with its stack, flash).
AVR_HARNESS, OTHER_HARNESS = (64, 2_000), (224, 2_200)
PUSHING_FLASH, DECIDING_FLASH = 300, 160  # more, to serve `push_block` and `decide`


def built_in_file(name: str) -> Path:
    return FIRMWARE / "boards" / f"{name.lower()}.toml"


class Memory(TomlTable, frozen=True, kw_only=True):
    """What firmware may use: a boot loader's part is left out."""

    flash_start: Address = 0
    flash_bytes: Size
    ram_start: Address = 0  # on AVR, avr-gcc knows both starts
    ram_bytes: Size


class Serial(TomlTable, frozen=True, kw_only=True):
    baud: Annotated[int, Meta(ge=300, le=4_000_000)] = 115_200
    pins: Text = "not stated"
    adapter: bool = False  # whether the pins need a USB serial adapter
    usb_ids: tuple[UsbId, ...] = ()
    boot_seconds: Annotated[float, Meta(ge=0, le=60)] = 0  # how long a boot loader listens once the port is opened


class Programmer(TomlTable, frozen=True, kw_only=True):
    """A command that runs beside firmware.hex, .bin and .elf. It may use {chip}, {port}, {probe} and {folder}."""

    command: Annotated[tuple[Text, ...], Meta(min_length=1)]
    erase: tuple[Text, ...] = ()  # a command that runs first
    probe: tuple[Text, ...] = ()  # the arguments that {probe} stands for when --probe gives an {id}
    usb_ids: tuple[UsbId, ...] = ()  # of the probes that the command might pick
    drive_file: Word | None = None  # a file that marks the board's USB drive, if copying the .hex programs it

    @property
    def uses_port(self) -> bool:
        return any("{port}" in argument for argument in self.command)


class BoardEmulator(TomlTable, frozen=True, kw_only=True):
    program: Literal["simavr", "qemu-system-arm", "qemu-system-riscv32"]
    machine: Word = "none"  # for QEMU
    uart: Annotated[int, Meta(ge=0, lt=8)] = 0  # which of QEMU's serial ports
    ram_bytes: Size | None = None  # where it differs from the board's


class Board(TomlTable, frozen=True, kw_only=True):
    file: Path  # where it was read; not a key
    title: Text = "a board of your own"
    cpu: Word
    chip: Word
    port: Text  # the name of a file in firmware/ports, or the path of a C file
    clock_hz: Size
    settings: dict[Macro, Address] = msgspec.field(default_factory=dict)  # macros for the port
    flags: tuple[Text, ...] = ()  # for the compiler, after the CPU's
    tested: Text = "not tested"
    memory: Memory
    flash: Flash | None = None  # or a name in firmware/flash.toml; None: not known
    serial: Serial = Serial()
    programmer: Programmer | None = None
    emulator: BoardEmulator | None = None

    @property
    def name(self) -> str:
        """The file's stem; with its suffix where a user's file could be taken for a built-in board."""
        built_in = built_in_file(self.file.stem)
        return self.file.name if built_in != self.file and built_in.is_file() else self.file.stem

    @property
    def folder(self) -> Path:
        return self.file.parent

    @property
    def target(self) -> Target:
        return find_cpu(self.cpu).behind(self.flash)

    def limits(
        self, input_bytes: int, output_bytes: int, streams: bool = False, decides: bool = False
    ) -> tuple[int, int]:
        """Bytes of RAM and of flash that are left for a model. One stored sample is allowed for, if it is small."""
        harness_ram, harness_flash = AVR_HARNESS if self.target.isa == "avr" else OTHER_HARNESS
        harness_flash += PUSHING_FLASH * streams + DECIDING_FLASH * decides
        sample = input_bytes + 2 * output_bytes
        ram = self.memory.ram_bytes - harness_ram - input_bytes - output_bytes
        flash = self.memory.flash_bytes - harness_flash - (sample if sample <= self.memory.flash_bytes // 32 else 0)
        if ram <= 0:
            raise McugenError(
                f"the model's input and output alone take {input_bytes + output_bytes:,} B, and {self.name} has "
                f"{self.memory.ram_bytes:,} B of RAM, of which the harness needs {harness_ram} B: "
                "use a smaller input, int8 or a larger board"
            )
        return ram, max(flash, 1)
