"""The outside programs that mcugen uses, and how to install them."""

import sys
from dataclasses import dataclass


@dataclass(frozen=True)
class Tool:
    purpose: str
    linux: str
    macos: str
    windows: str

    @property
    def install(self) -> str:
        """How to get it on this system."""
        return {"darwin": self.macos, "win32": self.windows}.get(sys.platform, self.linux)


def _packaged(purpose: str, debian: str, homebrew: str, msys2: str | None) -> Tool:
    windows = f"in MSYS2: pacman -S mingw-w64-ucrt-x86_64-{msys2}" if msys2 else "run mcugen in WSL"
    return Tool(purpose, f"Debian, Ubuntu: sudo apt install {debian}", f"brew install {homebrew}", windows)


TOOLS = {
    "gcc": _packaged("build for this computer, unless ziglang does", "gcc", "gcc", "gcc"),
    "arm-none-eabi-gcc": _packaged(
        "build for Cortex-M, unless ziglang does", "gcc-arm-none-eabi", "--cask gcc-arm-embedded", "arm-none-eabi-gcc"
    ),
    "riscv64-unknown-elf-gcc": _packaged(
        "build for RISC-V, unless ziglang does",
        "gcc-riscv64-unknown-elf",
        "riscv-software-src/riscv/riscv-tools",
        "riscv64-unknown-elf-gcc",
    ),
    "xtensa-lx106-elf-gcc": Tool(
        "verify and bench for Xtensa",
        "Debian, Ubuntu: sudo apt install gcc-xtensa-lx106 picolibc-xtensa-lx106-elf",
        "run mcugen in a Debian container",
        "run mcugen in WSL",
    ),
    "avr-gcc": _packaged("build for AVR", "gcc-avr avr-libc", "osx-cross/avr/avr-gcc", "avr-toolchain"),
    "qemu-system-arm": _packaged("emulate Cortex-M boards, and Helium", "qemu-system-arm", "qemu", "qemu"),
    "qemu-system-riscv32": _packaged("emulate RISC-V boards", "qemu-system-misc", "qemu", "qemu"),
    "qemu-system-xtensa": _packaged("emulate Xtensa", "qemu-system-misc", "qemu", None),
    "libsimavr": _packaged("emulate AVR", "libsimavr-dev", "--HEAD osx-cross/avr/simavr", None),
    "avrdude": _packaged("program the Uno and the Mega", "avrdude", "avrdude", "avrdude"),
    "openocd": _packaged("program STM32 and HiFive1 boards", "openocd", "open-ocd", "openocd"),
    "arduino-cli": Tool(
        "build for and program any board with an Arduino core",
        "brew install arduino-cli, or see https://arduino.github.io/arduino-cli/latest/installation/",
        "brew install arduino-cli",
        "winget install ArduinoSA.CLI",
    ),
    "pyocd": Tool("program the micro:bit", *["pip install pyocd, as mcugen's extra [pyocd] does"] * 3),
}
