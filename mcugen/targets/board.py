"""A board, as data. The fields are the keys of a board file; each annotation says which values are allowed."""

import re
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
FQBN = re.compile(r"^\w[\w.-]*:[\w.-]+:[\w.-]+(:[\w.=,-]+)?\Z", re.ASCII)  # vendor:architecture:board[:options]
UNSTATED = 1 << 31  # as a size of memory: the board's core gives none
LABEL_BYTES = 100

# What the harness takes beside the model and its two buffers, in bytes: (RAM with its stack, flash).
AVR_HARNESS, OTHER_HARNESS = (64, 2_000), (224, 2_200)
PUSHING_FLASH, DECIDING_FLASH = 300, 160  # more, to serve `push_block` and `decide`
# And what a core takes, with Serial, an interrupt's stack and a small sketch.
AVR_RUNTIME = (212, 2_000)  # measured with Arduino's core for the Uno
OTHER_RUNTIME = (2_048, 16_384)  # an allowance: cores and C libraries differ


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
    options: tuple[Text, ...] = ()  # for QEMU
    ram_bytes: Size | None = None  # where it differs from the board's
    flash_start: Address = 0  # of a stand-in
    ram_start: Address = 0


class Arduino(TomlTable, frozen=True, kw_only=True):
    """A board whose firmware is a sketch, which arduino-cli builds and uploads."""

    fqbn: Annotated[str, Meta(pattern=r"(?a)" + FQBN.pattern, max_length=1000)]
    index_url: Text | None = None  # of a core that is not Arduino's own
    flash_bytes: Size | None = None  # that the core takes
    ram_bytes: Size | None = None
    stack_bytes: Size | None = None  # that it gives a sketch; None: all free RAM
    runs_from_ram: bool = False  # it copies code and constants there


class Board(TomlTable, frozen=True, kw_only=True):
    file: Path | None = None  # where it was read, unless arduino-cli described it; not a key
    title: Text = "a board of your own"
    cpu: Word
    chip: Word
    port: Text | None = None  # the name of a file in firmware/ports, or the path of a C file
    clock_hz: Size  # 0 if arduino-cli described it, and its core states none
    settings: dict[Macro, Address] = msgspec.field(default_factory=dict)  # macros for the port
    flags: tuple[Text, ...] = ()  # for the compiler, after the CPU's
    tested: Text = "not tested"
    memory: Memory
    flash: Flash | None = None  # or a name in firmware/flash.toml; None: not known
    serial: Serial = Serial()
    programmer: Programmer | None = None
    arduino: Arduino | None = None  # in place of a port and a programmer
    emulator: BoardEmulator | None = None
    is_stand_in: bool = False  # for firmware that is built for `stand_in`; not a key

    @property
    def name(self) -> str:
        """The file's stem; with its suffix where a user's file could be taken for a built-in board."""
        if self.file is None:
            return self.arduino.fqbn if self.arduino else self.title
        built_in = built_in_file(self.file.stem)
        return self.file.name if built_in != self.file and built_in.is_file() else self.file.stem

    @property
    def label(self) -> str:
        """What its firmware calls it."""
        return self.name[:LABEL_BYTES] + (f" (stand-in: {self.stand_in})" if self.is_stand_in else "")

    @property
    def folder(self) -> Path:
        return self.file.parent if self.file else Path()

    @property
    def programmed_by(self) -> str | None:
        return "arduino-cli" if self.arduino else self.programmer.command[0] if self.programmer else None

    @property
    def stand_in(self) -> str | None:
        """The machine that emulates it, if that has its CPU but cannot run its Arduino core."""
        is_qemu = self.emulator and self.emulator.program != "simavr"
        return f"QEMU {self.emulator.machine}" if self.arduino and self.emulator and is_qemu else None

    @property
    def measures_stack(self) -> bool:
        """Only on AVR does every Arduino core leave the stack in one known place."""
        return not self.arduino or self.is_stand_in or self.target.isa == "avr"

    @property
    def runtime(self) -> tuple[int, int]:
        """Bytes of RAM and of flash that a core or a C library takes."""
        ram, flash = AVR_RUNTIME if self.target.isa == "avr" else OTHER_RUNTIME
        return (self.arduino.ram_bytes or ram, self.arduino.flash_bytes or flash) if self.arduino else (ram, flash)

    @property
    def target(self) -> Target:
        return find_cpu(self.cpu).behind(self.flash)

    def harness(self, streams: bool, decides: bool) -> tuple[int, int]:
        ram, flash = AVR_HARNESS if self.target.isa == "avr" else OTHER_HARNESS
        return ram, flash + PUSHING_FLASH * streams + DECIDING_FLASH * decides

    def beside_core(self, ram: int, flash: int) -> tuple[int, int]:
        """The RAM and the flash of a program that takes these by itself, with the Arduino core if there is one."""
        if not self.arduino:
            return ram, flash
        return ram + self.runtime[0] + flash * self.arduino.runs_from_ram, flash + self.runtime[1]

    def limits(
        self, input_bytes: int, output_bytes: int, streams: bool = False, decides: bool = False
    ) -> tuple[int, int]:
        """Bytes of RAM and of flash that are left for a model. One stored sample is allowed for, if it is small."""
        harness_ram, harness_flash = self.beside_core(*self.harness(streams, decides))
        sample = input_bytes + 2 * output_bytes
        ram = self.memory.ram_bytes - harness_ram - input_bytes - output_bytes
        flash = self.memory.flash_bytes - harness_flash - (sample if sample <= self.memory.flash_bytes // 32 else 0)
        if ram <= 0:
            raise McugenError(
                f"the model's input and output alone take {input_bytes + output_bytes:,} B, and {self.name} has "
                f"{self.memory.ram_bytes:,} B of RAM, of which the harness needs {harness_ram:,} B: "
                "use a smaller input, int8 or a larger board"
            )
        return ram, max(min(flash, ram) if self.arduino and self.arduino.runs_from_ram else flash, 1)
