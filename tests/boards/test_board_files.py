import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mcugen.errors import McugenError, UsageError
from mcugen.targets.board import FIRMWARE
from mcugen.targets.boards import board_names, find_board

NUCLEO = (FIRMWARE / "boards" / "nucleo-f401re.toml").read_text()


def written(folder, content):
    path = folder / "my board.toml"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def test_boards_lists_every_board_and_admits_that_none_was_physical(cli):
    listed = {board["name"]: board for board in json.loads(cli("boards", "--json").stdout)["boards"]}
    assert list(listed) == board_names() and len(listed) == 22
    assert [name for name, board in listed.items() if board["serial"]["adapter"]] == [
        "bluepill",
        "stm32f4discovery",
        "stm32vldiscovery",
    ]
    assert all(board["serial"]["pins"] != "not stated" and board["tested"] != "not tested" for board in listed.values())
    assert "None has been tested on a physical board" in cli("boards").stdout
    assert "TX PA9, RX PA10, needs a USB serial adapter" in cli("boards", "BluePill").stdout


def test_the_uno_leaves_room_for_a_low_bit_lenet():
    ram, flash = find_board("uno").limits(784, 10)
    assert ram >= 1_150 and flash >= 29_000


def test_buffers_that_fill_the_ram_are_refused():
    with pytest.raises(McugenError, match="alone take 3,176 B"):
        find_board("uno").limits(3136, 40)


def test_a_users_board_inherits_all_but_the_claim_of_being_tested(tmp_path):
    board = find_board(written(tmp_path, 'based_on = "bluepill"\ncpu = "cortex-m7"\n[memory]\nflash_bytes = 131072'))
    assert (board.name, board.cpu, board.tested) == ("my board", "cortex-m7", "not tested")
    assert (board.memory.flash_bytes, board.memory.ram_bytes, board.memory.flash_start) == (131072, 20480, 0x8000000)


def test_a_users_file_is_never_taken_for_the_built_in_board_of_its_name(tmp_path):
    (tmp_path / "uno.toml").write_text('based_on = "uno"')
    assert find_board(tmp_path / "uno.toml").name == "uno.toml"


def test_a_file_saved_on_windows_reads_the_same(tmp_path):
    clean = find_board(written(tmp_path, NUCLEO))
    assert find_board(written(tmp_path, NUCLEO.replace("\n", "\r\n").encode("utf-8-sig"))) == clean


def test_an_unknown_name_lists_the_boards():
    with pytest.raises(UsageError, match="choose from bluepill, esp32"):
        find_board("toaster")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "lacks the required key `cpu`"),
        ("cpu = ", "not valid TOML"),
        ("a = " + "[" * 5000, "not valid TOML"),
        ("#" * 20_000, "the limit is 16,384 bytes"),
        (NUCLEO.encode("utf-16"), "save it as UTF-8"),
        ('based_on = "../../pyproject"', "based_on must be one of"),
        ('based_on = "uno"\nclock = 8', "unknown key `clock`"),
        ('based_on = "uno"\nclock_hz = "16 MHz"', "`clock_hz`"),
        ('based_on = "uno"\nmemory.ram_bytes = -1', "`memory.ram_bytes`"),
        ('based_on = "uno"\nserial.boot_seconds = nan', "`serial.boot_seconds`"),
        ('based_on = "uno"\ncpu = "portable"', "cpu must be a microcontroller's"),
        ('based_on = "uno"\ncpu = "z80"', "unknown target 'z80'"),
        ('based_on = "pico"\nport = "nrf5"', "left out of a file with [arduino]"),
        ('based_on = "pico"\narduino.fqbn = "-v"', "`arduino.fqbn`"),
        ('based_on = "uno"\nport = "missing.c"', "port must be one of avr, fe310"),
        ('based_on = "uno"\nchip = "x -specs=y"', "`chip`"),
        ('based_on = "uno"\nsettings = { "A\\n#include <x>" = 1 }', "`settings`"),
        ('based_on = "uno"\nprogrammer.command = []', "`programmer.command`"),
        ('based_on = "uno"\nfile = "x"', "`file`"),
        ('based_on = "microbit"\nmemory.ram_start = 0', "flash and RAM must be apart"),
    ],
    ids=lambda value: str(value)[-24:],
)
def test_a_bad_file_gets_one_line_that_names_it_and_the_cause(tmp_path, cli, content, cause):
    result = cli("boards", written(tmp_path, content))
    assert result.exit_code == 1 and result.stderr.count("\n") == 1
    assert cause in result.stderr and "my board.toml" in result.stderr


VALUES = st.sampled_from(
    ["0", "-1", "1e999", "nan", "true", '""', '"\\u0000"', "[]", "[[]]", "{}", "{a=1}", "1979-05-27", "9" * 5000]
) | st.text(max_size=300).map(json.dumps)


@settings(max_examples=150)
@given(st.data())
def test_any_damage_gives_a_usable_board_or_an_error(tmp_path, data):
    lines = NUCLEO.encode().splitlines()
    index = data.draw(st.integers(0, len(lines) - 1))
    key = lines[index].partition(b"=")[0].strip(b"[] ")
    lines[index] = data.draw(st.binary(max_size=20) | VALUES.map(lambda value: key + b" = " + value.encode()))
    try:
        board = find_board(written(tmp_path, b"\n".join(lines)))
    except McugenError as error:
        assert "my board.toml" in str(error)
    else:
        assert board.cpu == "cortex-m4" and type(board.memory.ram_bytes) is int and board.clock_hz > 0
