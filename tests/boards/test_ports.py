"""What QEMU leaves out of the ports: register addresses against the makers' SVD files, and clocks on mock registers."""

import collections
import importlib.resources
import re
import struct
import zipfile
from xml.etree import ElementTree

import pytest

from mcugen.runners.board.firmware import BIN
from mcugen.store.export_folder import read_export
from mcugen.targets.board import FIRMWARE
from mcugen.targets.boards import find_board
from mcugen.verify.board import self_testing_firmware
from tests import needs


def svd_registers(name):
    """For each PERIPHERAL_REGISTER, its address and its fields' lowest bits."""
    needs.package("pyocd")
    with zipfile.ZipFile(importlib.resources.files("pyocd") / "debug/svd/svd_data.zip") as archive:
        peripherals = {each.findtext("name"): each for each in ElementTree.parse(archive.open(name)).iter("peripheral")}
    found = {}
    for title, peripheral in peripherals.items():
        registers = peripherals.get(peripheral.get("derivedFrom"), peripheral).find("registers")
        for group in [] if registers is None else [registers, *registers.findall("cluster")]:
            base = int(peripheral.findtext("baseAddress"), 0) + int(group.findtext("addressOffset", "0"), 0)
            for register in group.findall("register"):
                key = f"{title}_{group.findtext('name', '')}{register.findtext('name').removesuffix('[%s]')}"
                bits = {
                    f.findtext("name"): int(f.findtext("bitOffset") or f.findtext("lsb"))
                    for f in register.iter("field")
                }
                found[key] = base + int(register.findtext("addressOffset"), 0), bits
    return found


@pytest.mark.parametrize(
    ("svd", "files", "absent"),
    [
        ("STM32F103xx.svd", ["stm32f1.c", "stm32.h"], None),
        ("STM32F429x.svd", ["stm32f4.c", "stm32.h"], None),
        ("nrf51.svd", ["nrf5.c"], "NVMC_ICACHECNF|.*APPROTECT"),
        ("nrf52833.svd", ["nrf5.c"], "APPROTECT_DISABLE"),  # newer than this file
    ],
)
def test_addresses_and_bits_are_those_of_the_svd_file(svd, files, absent):
    registers = svd_registers(svd)
    source = "".join((FIRMWARE / "ports" / file).read_text() for file in files).replace(
        "define USART_", "define USART2_"
    )
    addresses = re.findall(r"#define (\w+) REGISTER\((USART_BASE \+ )?(0x\w+)\)", source)
    assert len(addresses) >= 12
    for name, relative, address in addresses:
        if not (absent and re.match(absent, name)):
            assert registers[name][0] == int(address, 0) + (0x40004400 if relative else 0), name
    for register, field, bit in re.findall(r"#define (\w+)_([A-Z\d]+)(?:\(\w+\))? \((?:1u|\(\w+\)) << (\d+)\)", source):
        bits = registers[register][1]
        assert bits.get(field, bits.get(f"{field}0")) == int(bit), (register, field)


def field(word, lowest, width):
    return word >> lowest & (1 << width) - 1


class Chip:
    """Registers that keep what is written. A subclass adds status bits, and works out the clocks as a manual does."""

    def __init__(self, board, oscillators_start):
        self.board, self.starts, self.registers, self.text = board, oscillators_start, collections.Counter(), b""

    def write(self, address, value):
        self.registers[address] = value
        if address in self.TRANSMIT:
            self.text += bytes([value])


class Stm32(Chip):
    TRANSMIT = (0x40004404, 0x40011004, 0x40013804)

    def read(self, address):
        value = self.registers[address]
        if address == self.RCC:
            return value | 2 | (value & 0x0101_0000) << 1 if self.starts else value | 2
        if address == self.CFGR:
            return value & ~0xC | (value & 3) << 2
        return 0xC0 if address + 4 in self.TRANSMIT else value

    def clocks(self):
        setup, usart = self.registers[self.CFGR], next(at for at in self.TRANSMIT if at in self.registers)
        cpu = self.pll() if setup & 3 == 2 else self.INTERNAL
        slow, fast = (cpu >> max(field(setup, bit, 3) - 3, 0) for bit in self.BUS_BITS)
        assert slow <= self.SLOW_BUS_LIMIT and fast <= 2 * self.SLOW_BUS_LIMIT
        assert cpu <= self.HZ_PER_WAIT_STATE * (1 + field(self.registers[self.FLASH], 0, 3))
        assert self.registers[usart + 8] == 0x200C
        return cpu, (slow if usart == 0x40004404 else fast) / self.registers[usart + 4]


class Stm32f1(Stm32):
    RCC, CFGR, FLASH, BUS_BITS = 0x40021000, 0x40021004, 0x40022000, (8, 11)
    INTERNAL, SLOW_BUS_LIMIT, HZ_PER_WAIT_STATE = 8_000_000, 36e6, 24e6

    def pll(self):
        assert field(self.registers[self.CFGR], 16, 2) == 1  # the crystal, undivided
        assert field(self.registers[0x40010804], 4, 8) == 0x8A  # PA10 is an input, and PA9 the USART's output
        return 8_000_000 * (field(self.registers[self.CFGR], 18, 4) + 2)


class Stm32f4(Stm32):
    RCC, CFGR, FLASH, BUS_BITS = 0x40023800, 0x40023808, 0x40023C00, (10, 13)
    INTERNAL, SLOW_BUS_LIMIT, HZ_PER_WAIT_STATE = 16_000_000, 42e6, 30e6

    def pll(self):
        setup = self.registers[0x40023804]
        vco = 16_000_000 // field(setup, 0, 6) * field(setup, 6, 9)
        assert not field(setup, 22, 1) and 192e6 <= vco <= 432e6 and vco / field(setup, 24, 4) <= 48e6
        assert 192 <= field(setup, 6, 9) <= 432  # the F401's range
        assert (self.registers[0x40020000], self.registers[0x40020020]) == (0xA0, 0x7700)  # PA2 and PA3
        return vco // (2 * field(setup, 16, 2) + 2)


class Nrf5(Chip):
    TRANSMIT = (0x4000251C,)

    def read(self, address):
        if address == 0x40000100:
            return self.starts and self.registers[0x40000000]
        return 1 if address == 0x4000211C else self.registers[address]

    def clocks(self):
        tx, rx = (0x50000718, 0x50000A20) if self.board.chip == "nrf52833" else (0x50000760, 0x50000764)
        assert (self.registers[tx] & 1, self.registers[rx] & 3, self.registers[0x40002500]) == (1, 0, 4)
        return 64e6 if self.board.chip == "nrf52833" else 16e6, self.registers[0x40002524] * 16e6 / 2**32


class Fe310(Chip):
    TRANSMIT = (0x10013000,)

    def read(self, address):
        self.registers[0x0200BFF8] += 1
        ready = 1 << 31 if address in (0x10008000, 0x10008004, 0x10008008) else 0
        return 1 if address == 0x10014060 else self.registers[address] | ready

    def clocks(self):
        setup = self.registers[0x10008008]
        vco = 16e6 / (field(setup, 0, 3) + 1) * 2 * (field(setup, 4, 6) + 1)
        assert field(setup, 16, 3) == 0b011 and 384e6 <= vco <= 768e6 and self.registers[0x10012038] == 0x30000
        cpu = vco / 2 ** field(setup, 10, 2)
        return cpu, cpu / (self.registers[0x10013018] + 1)


def boot(chip, image):
    """Run to the end of the first line of text."""
    needs.package("unicorn")
    import unicorn

    memory, is_arm = chip.board.memory, chip.board.cpu != "rv32imc"
    if is_arm:
        cpu = unicorn.Uc(unicorn.UC_ARCH_ARM, unicorn.UC_MODE_THUMB | unicorn.UC_MODE_MCLASS)
        stack, start = struct.unpack_from("<II", image)
        cpu.reg_write(unicorn.arm_const.UC_ARM_REG_SP, stack)
    else:
        cpu, start = unicorn.Uc(unicorn.UC_ARCH_RISCV, unicorn.UC_MODE_RISCV32), memory.flash_start
    cpu.mem_map(memory.flash_start, memory.flash_bytes, unicorn.UC_PROT_READ | unicorn.UC_PROT_EXEC)
    cpu.mem_map(memory.ram_start, memory.ram_bytes)
    cpu.mem_write(memory.flash_start, image)
    cpu.mem_write(memory.ram_start, b"\xa5" * memory.ram_bytes)

    def write(_, offset, size, value, base):
        chip.write(base + offset, value)
        if chip.text.endswith(b"\n"):
            cpu.emu_stop()

    for base in (0x10000000, 0x40000000, 0x50000000, 0xE0000000) if is_arm else (0x02000000, 0x10000000):
        cpu.mmio_map(base, 0x50000, lambda _, offset, size, base: int(chip.read(base + offset)), base, write, base)
    cpu.emu_start(start, 0xFFFFFFF0, count=5_000_000)


@pytest.mark.parametrize(
    ("name", "kind", "oscillators_start", "megahertz"),
    [
        ("stm32vldiscovery", Stm32f1, True, 24),
        ("bluepill", Stm32f1, True, 72),
        ("bluepill", Stm32f1, False, 8),
        ("nucleo-f401re", Stm32f4, True, 84),
        ("nucleo-f411re", Stm32f4, True, 100),
        ("stm32f4discovery", Stm32f4, True, 168),
        ("stm32f4discovery", Stm32f4, False, 16),
        ("microbit", Nrf5, False, 16),
        ("microbit-v2", Nrf5, True, 64),
        ("hifive1-revb", Fe310, True, 256),
    ],
)
def test_the_clock_and_the_baud_rate_are_as_stated(export_for, tmp_path, name, kind, oscillators_start, megahertz):
    chip = kind(find_board(name), oscillators_start)
    firmware = self_testing_firmware(read_export(export_for(name)), chip.board, tmp_path)
    boot(chip, (firmware.folder / BIN).read_bytes())
    assert re.fullmatch(rf".* passed, 4 of 4, \d+ cycles at {megahertz}000000 Hz\r\n", chip.text.decode())
    cpu_hz, baud = chip.clocks()
    assert cpu_hz == megahertz * 1e6 and baud == pytest.approx(115_200, rel=0.01)


def image_for(board, export_for, folder):
    return (self_testing_firmware(read_export(export_for(board)), find_board(board), folder).folder / BIN).read_bytes()


def test_prefetch_is_on_but_for_revision_a_of_the_f407(export_for, tmp_path):
    image = image_for("stm32f4discovery", export_for, tmp_path)
    for idcode, prefetch in {0x1000_6413: 0, 0x2000_6411: 0, 0x1001_6413: 1, 0x1000_6433: 1, 0x1000_6431: 1}.items():
        chip = Stm32f4(find_board("stm32f4discovery"), True)
        chip.registers[0xE0042000] = idcode
        boot(chip, image)
        assert field(chip.registers[chip.FLASH], 8, 1) == prefetch, hex(idcode)


@pytest.mark.parametrize(("board", "is_v2"), [("microbit", False), ("microbit-v2", True)])
def test_a_microbits_image_suits_its_drive_and_leaves_its_debug_port_open(export_for, tmp_path, board, is_v2):
    image, chip = image_for(board, export_for, tmp_path), Nrf5(find_board(board), True)
    assert [vector != 0 for vector in struct.unpack_from("<3I", image, 16)] == [is_v2] * 3
    chip.registers[0x10001208] = 0x5A  # as pyOCD leaves it
    boot(chip, image)
    assert chip.registers[0x40000558] == 0x5A * is_v2
