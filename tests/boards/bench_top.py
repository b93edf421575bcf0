"""Stand-ins for hardware: simulated Arduinos behind pseudo-terminals, and a line that damages bytes."""

import contextlib
import os
import subprocess
from pathlib import Path

import pytest

from mcugen.runners import simavr
from tests import needs

BOOT_LOADERS = Path("/usr/share/arduino/hardware/arduino/avr/bootloaders")
VERSION_RECORD = ":027FFE00"  # in Debian's oversized Optiboot, it would overwrite an instruction
ARDUINOS = {
    "uno": ("atmega328p", "optiboot/optiboot_atmega328.hex", 0x7E00),
    "mega2560": ("atmega2560", "stk500v2/stk500boot_v2_mega2560.hex", 0x3E000),
}


@contextlib.contextmanager
def terminal():
    """A pseudo-terminal's far end, and the name of the port."""
    tty = pytest.importorskip("tty")
    far, near = os.openpty()
    tty.setraw(near)
    try:
        yield far, os.ttyname(near)
    finally:
        os.close(near)
        with contextlib.suppress(OSError):
            os.close(far)


@contextlib.contextmanager
def simulated(chip, image, *boot_address):
    with terminal() as (far, port):
        command = [simavr.host_program("board"), chip, "16000000", image, *boot_address]
        with subprocess.Popen(command, stdin=far, stdout=far) as process:
            try:
                yield port
            finally:
                process.kill()


def new_arduino(board, folder):
    """A board that holds only Arduino's own boot loader."""
    chip, boot_loader, address = ARDUINOS[board]
    needs.program("avr-objcopy", "avrdude", "arduino-builder")
    records, binary = folder / "boot.hex", folder / "boot.bin"
    lines = (BOOT_LOADERS / boot_loader).read_text().splitlines(keepends=True)
    records.write_text("".join(line for line in lines if not line.startswith(VERSION_RECORD)))
    subprocess.run(["avr-objcopy", "-I", "ihex", "-O", "binary", records, binary], check=True)
    binary.write_bytes(b"\xff" * address + binary.read_bytes())
    return simulated(chip, binary, str(address))
