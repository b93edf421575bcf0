import re
import unicodedata

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mcugen import McugenError, limits
from mcugen.data import DataOptions, load_dataset, load_samples
from tests.data.makers import model_for, model_of, parts, refusal, write

CLASSES = ("idle", "walk fast", "Überlast")
STEPS = [0, 1, 29, 3, 17, 5, 26, 12, 20, 9, 23, 2, 15, 7, 28, 21, 4, 11, 6, 19, 14, 27, 22, 8, 18, 10, 25, 13, 24, 16]
X = np.array([[round((i - 9) * 1.25, 2), 1000.5 + 37 * i, 950 + 11 * i] for i in STEPS], np.float32)
ROWS = [["temp °C", "pressure", "count", "label"]] + [
    [f"{a:g}", f"{b:g}", f"{c:g}", CLASSES[i % 3]] for i, (a, b, c) in enumerate(X)
]


def joined(rows=ROWS, separator=",", end="\n"):
    return "".join(separator.join(row) + end for row in rows)


def changed(row, column, cell):
    rows = [list(cells) for cells in ROWS]
    rows[row][column] = cell
    return joined(rows)


def grouped(thousands, mark):
    spell = str.maketrans({",": thousands, ".": mark})
    return [ROWS[0]] + [[f"{float(cell):,g}".translate(spell) for cell in row[:3]] + row[3:] for row in ROWS[1:]]


def everything(dataset):
    x, y = (np.concatenate([getattr(part, name) for part in parts(dataset)]) for name in "xy")
    order = np.argsort(x[:, 0])
    order = order[STEPS] if len(order) == len(STEPS) else order
    return x[order], y[order]


CLEAN = joined()
SAVED = {
    "clean": CLEAN,
    "crlf": joined(end="\r\n"),
    "cr": joined(end="\r"),
    "no last line end": CLEAN.rstrip(),
    "tabs": joined(separator="\t"),
    "bars": joined(separator="|"),
    "semicolons": joined(separator=";"),
    "decimal commas": joined(separator=";").replace(".", ","),
    "decimal commas and tabs": joined(separator="\t").replace(".", ","),
    "quoted decimal commas": joined([[f'"{cell}"'.replace(".", ",") for cell in row] for row in ROWS]),
    "thousands points": joined(grouped(".", ","), ";"),
    "thousands spaces": joined(grouped("\u00a0", ","), ";"),
    "thousands commas": joined([[f'"{cell}"' for cell in row] for row in grouped(",", ".")]),
    "spaces": joined(separator=" , "),
    "blank rows": "\n" + joined(end="\n \n,,,\n"),
    "title": "Pump 3, north hall\n\n" + CLEAN,
    "title from a spreadsheet": "Pump 3,,,\nRate,100,,\n,,,\n" + CLEAN,
    "title above semicolons": "Pump 3, hall 2, 2024\n" + joined(separator=";").replace(".", ","),
    "separator line": "sep=;\n" + joined(separator=";"),
    "trailing separator": joined(end=",\n"),
    "trailing separator below the header": joined(ROWS[:1]) + joined(ROWS[1:], end=",\n"),
    "no header": joined(ROWS[1:]),
    "pandas index": joined([[str(i - 1) if i else "", *row] for i, row in enumerate(ROWS)]),
    "pandas names": joined([["0", "1", "2", "3"], *ROWS[1:]]),
    "wavelengths for names": joined([["410", "435", "460", "kind"], *ROWS[1:]]),
    "numpy header": "# " + CLEAN,
    "clock": joined([[f"{20 * i}" if i else "Time (ms)", *row] for i, row in enumerate(ROWS)]),
    "dates": joined([[f"2024-03-01T10:00:{i:02}" if i else "timestamp", *row] for i, row in enumerate(ROWS)]),
    "a label in capitals": changed(1, 3, "IDLE"),
    "a decomposed accent": changed(3, 3, unicodedata.normalize("NFD", "Überlast")),
    "a row of units": joined([ROWS[0], ["°C", "Pa", "", ""], *ROWS[1:]]),
    "a full row of units": joined([ROWS[0], ["[°C]", "hPa", "1/s", "-"], *ROWS[1:]]),
    "units in the cells": joined([ROWS[0]] + [[f"{a} °C", f"{b}hPa", c, d] for a, b, c, d in ROWS[1:]]),
    "totals": CLEAN + "Total,1,2,idle\nAverage,1,2,\n",
    "comments": "# pump 3\n" + joined(ROWS[:9]) + "# moved, then restarted\n" + joined(ROWS[9:]),
    "commas and tabs": joined(separator=",\t"),
    "aligned by spaces": joined([[f"{c:>9}" if " " not in c else f'"{c}"' for c in row] for row in ROWS], " "),
    "R row names": joined(ROWS[:1]) + joined([[f'"{i}"', *row] for i, row in enumerate(ROWS[1:], 1)]),
    "R's write.csv2": joined([[f'"{i or ""}"', *row] for i, row in enumerate(ROWS)], ";").replace(".", ","),
    "ids as text": joined([[f"P-{i * 37:04}" if i else "part", *row] for i, row in enumerate(ROWS)]),
    "a counter of any name": joined([[str(i + 99) if i else "UDI", *row] for i, row in enumerate(ROWS)]),
    "shuffled row numbers": joined([[str(i), *row] for i, row in zip(STEPS, ROWS[1:], strict=True)]),
    "a clock with no name": joined([[f"{i * 0.02:.2f}", *row] for i, row in enumerate(ROWS[1:])]),
    "the same word in each row": joined([["hall 2" if i else "site", *row] for i, row in enumerate(ROWS)]),
    "an empty column": joined([["" if i else "remark", *row] for i, row in enumerate(ROWS)]),
    "the label as a number too": joined([[str((i - 1) % 3) if i else "label_id", *row] for i, row in enumerate(ROWS)]),
    "a board's start-up": "ets Jul 29 2019 12:21:46\nrst:0x1 (POWERON_RESET),boot:0x13\nStarting...\n" + CLEAN,
    "a reset": joined(ROWS[:9]) + "1.5,1" + joined(ROWS[:1]) + "IMU ready\n" + joined(ROWS[9:]),
    "rows before the header": joined([*ROWS[1:4], ROWS[0], *ROWS[4:]]),
    "a cut first line": "5,idle\n" + joined(ROWS[1:]),
    "a cut last line": CLEAN + "1.5,10",
    "a cut last label": CLEAN + "1.5,10,3,wal",
    "the monitor's time stamps": joined([[f"23:59:{i:02}.120 -> {row[0]}", *row[1:]] for i, row in enumerate(ROWS)]),
    "time stamps in brackets": joined([[f"[2024-03-01 10:00:{i:02}.1] {r[0]}", *r[1:]] for i, r in enumerate(ROWS)]),
    "the plotter's pairs": joined([[f"a:{a}", f"b:{b}", f"c:{c}", d] for a, b, c, d in ROWS[1:]]),
    "pairs among spaces": "".join(f"Temp C: {a} P = {b} n:{c}\t{d}\n" for a, b, c, d in ROWS[1:]),
    "typographic minus": CLEAN.replace("-", "−"),
}


def assert_is_the_clean_table(path):
    dataset = load_dataset(path)
    x, y = everything(dataset)
    assert dataset.classes == CLASSES
    assert np.array_equal(x, X)
    assert np.array_equal(y, np.arange(30) % 3)
    assert np.array_equal(dataset.train.x, load_dataset(write(path.with_name("clean.csv"), CLEAN)).train.x)


@pytest.mark.parametrize("form", SAVED)
def test_a_table_as_people_save_it_reads_like_the_clean_one(tmp_path, form):
    assert_is_the_clean_table(write(tmp_path / "données (2)" / "T.CSV", SAVED[form]))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_encodings(tmp_path, encoding):
    path = write(tmp_path / "t.csv", joined(end="\r\n"), encoding)
    assert_is_the_clean_table(path)
    assert load_dataset(path).reading.columns[0] == "temp °C"


@pytest.mark.parametrize(
    ("encoding", "name"), [("cp1252", "Überlast"), ("cp1250", "gorąco"), ("cp1251", "жарко"), ("cp932", "異常")]
)
@pytest.mark.parametrize("rows_before", [0, 9000])
def test_a_code_page_is_asked_for_and_never_guessed(tmp_path, encoding, name, rows_before):
    text = "a;b;label\r\n" + "1000000,5;2000000,5;idle\r\n" * (rows_before + 9) + f"3,5;4,5;{name}\r\n" * 9
    path = write(tmp_path / "t.csv", text, encoding)
    with pytest.raises(McugenError, match="--encoding cp1252"):
        load_dataset(path)
    assert set(load_dataset(path, DataOptions(encoding=encoding)).classes) == {"idle", name}


@pytest.mark.parametrize("encoding", ["windows", "hex", "a\0"])
def test_an_unknown_encoding(encoding):
    with pytest.raises(McugenError, match="--encoding takes a name"):
        DataOptions(encoding=encoding)


def test_a_text_file_may_be_separated_by_spaces(tmp_path):
    assert_is_the_clean_table(
        write(tmp_path / "t.txt", joined([[f'"{c}"' if " " in c else c for c in r] for r in ROWS], " "))
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (changed(7, 2, "1e39"), "row 8, column 'count': '1e39' is not"),
        (changed(7, 2, "1_000"), "'1_000' is not"),
        (SAVED["decimal commas"].replace("1037,5", "x"), "row 3, column 'pressure': 'x'"),
        (changed(1, 1, "error").partition("\n")[2], "row 1, column '2': 'error'"),
        (changed(4, 3, "idel"), "row 5, column 'label': no other row has the class 'idel'"),
        (changed(4, 0, "1,5"), "row 5 does not have the table's 4 columns: '1', '5', '1111.5'"),
        (changed(4, 0, "1,5").partition("\n")[2], "row 4 does not have the table's 4 columns"),
        (changed(0, 1, ""), "row 2: column 2 has a value but no name"),
        (CLEAN + joined(ROWS[1:]) * 8 + "1,5,2,3,idle\n", "row 272 does not have the table's 4 columns"),
        (changed(4, 3, '"idle'), "row 5: unexpected end of data"),
        (changed(0, 1, "count"), "2 columns named 'count'"),
        (joined([row[:3] for row in ROWS]), "--task regression"),
        (joined([row[3:] for row in ROWS]), "no input columns"),
        (joined(ROWS[:1]), "no rows of data"),
        (joined(ROWS[:1] + ROWS[1::3]), "only the class 'idle'"),
        ("\n \n", "is empty"),
    ],
    ids=lambda value: value if len(value) < 80 else "",
)
def test_a_fault_is_named_by_row_and_column(tmp_path, text, message):
    assert message in refusal(load_dataset, write(tmp_path / "t.csv", text))


@pytest.mark.parametrize("cell", ["", "NA", "n/a", "NaN", "nan", "?", "#DIV/0!", "null"])
@pytest.mark.parametrize("column", [0, 2, 3])
@pytest.mark.parametrize("row", [1, 30])
def test_a_row_that_lacks_a_value_is_left_out_and_counted(tmp_path, row, column, cell):
    dataset = load_dataset(write(tmp_path / "t.csv", changed(row, column, cell)))
    assert set(everything(dataset)[0][:, 1]) == set(np.delete(X[:, 1], row - 1)) and dataset.classes == CLASSES
    assert f"left out 1 of 30 rows that lack a value ({ROWS[0][column]!r} in 1)" in dataset.notes[0]


def test_one_message_lists_every_problem_and_its_options_mend_them(tmp_path):
    rows = [list(cells) for cells in ROWS]
    rows[3][0], rows[5][1], rows[6][1], rows[8][3] = "ERR", "-999", "-999", "idel"
    message = refusal(load_dataset, path := write(tmp_path / "t.csv", joined(rows)))
    assert re.search("3 problems.*--missing 'ERR'.*--missing -999.*--missing 'idel'", message)
    dataset = load_dataset(path, DataOptions(missing=("ERR", "-999", "idel")))
    assert set(everything(dataset)[0][:, 2]) == set(np.delete(X[:, 2], [2, 4, 5, 7]))
    assert len(load_samples(path, model_for(dataset), "all")) == 26


def test_a_far_value_may_be_a_reading(tmp_path):
    path = write(tmp_path / "t.csv", changed(5, 1, "9999"))
    assert everything(load_dataset(path, DataOptions(missing="none")))[0][:, 1].max() == 9999


def test_a_column_of_words_is_a_category(tmp_path):
    rows = [
        f"{('low', 'High', 'off')[i % 3]},{x},{'TRUE' if i % 5 else 'FALSE'},{i % 2}\n" for i, x in enumerate(X[:, 0])
    ]
    dataset = load_dataset(write(tmp_path / "t.csv", "fan,x,door,y\n" + "".join(rows)))
    assert dataset.reading.input_lines() == [
        '0: 1 if fan is "High", else 0',
        '1: 1 if fan is "low", else 0',
        '2: 1 if fan is "off", else 0',
        "3: x",
        '4: 1 if door is "TRUE", 0 if "FALSE"',
    ]
    later = write(tmp_path / "new.csv", "door,x,fan\nfalse,2.5,LOW\ntrue,1,turbo\ntrue,3,off\n")
    assert load_samples(later, model_for(dataset)).x.tolist() == [[0, 1, 0, 2.5, 0], [0, 0, 1, 3, 1]]


def test_files_of_one_folder_may_differ_in_their_decimal_mark(tmp_path):
    write(tmp_path / "1.csv", joined(ROWS[:16]))
    write(tmp_path / "2.csv", joined(ROWS[:1] + ROWS[16:], ";").replace(".", ","))
    assert np.array_equal(everything(load_dataset(tmp_path))[0], X)


def test_numbers_that_could_be_read_either_way_need_the_decimal_mark(tmp_path):
    path = write(tmp_path / "t.csv", "a;label\n" + "".join(f"1,{250 + i};{i % 2}\n" for i in range(20)))
    assert "row 2, column 'a': 1,250 could be 1250 or 1.25" in refusal(load_dataset, path)
    assert everything(load_dataset(path, DataOptions(decimal=",")))[0][0] == 1.25
    assert everything(load_dataset(path, DataOptions(decimal=".")))[0][0] == 1250


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (["10", "2.0", "2", "-1"], ("-1", "2", "10")),
        (["a", "A"], ("A", "a")),
        (["None", "NA", "b"], ("b", "NA", "None")),
    ],
)
def test_class_names(tmp_path, labels, classes):
    text = "x,y\n" + "".join(f"{i % 7}.5,{label}\n" for i, label in enumerate(labels * 8))
    assert load_dataset(write(tmp_path / "t.csv", text)).classes == classes


def test_regression_with_chosen_and_left_out_columns(tmp_path):
    options = DataOptions(task="regression", label=("COUNT", "2"), ignore="Label")
    dataset = load_dataset(write(tmp_path / "t.csv", CLEAN), options)
    x, y = everything(dataset)
    assert np.array_equal(x, X[:, :1]) and np.array_equal(y, X[:, [2, 1]])
    assert (dataset.classes, dataset.outputs) == ((), 2)
    assert "has no column 'weight'; its columns are" in refusal(
        load_dataset, tmp_path / "t.csv", DataOptions(label="weight")
    )


def test_a_column_named_like_a_clock_is_kept_if_it_is_a_measurement(tmp_path):
    text = "time,id,label\n" + "".join(f"{i * 7 % 11},{i // 2 % 2},{i % 2}\n" for i in range(20))
    assert load_dataset(write(tmp_path / "t.csv", text)).reading.columns == (
        "time",
        "id",
    )


@pytest.fixture
def model(tmp_path):
    return model_for(load_dataset(write(tmp_path / "train.csv", CLEAN)))


def test_later_tables_are_matched_by_name(tmp_path, model):
    path = write(tmp_path / "new.csv", "Label;note;COUNT;Pressure ;temp °c\nWalk Fast;hello;3;2,5;1\n")
    samples = load_samples(path, model)
    assert (samples.x.tolist(), samples.y.tolist()) == ([[1, 2.5, 3]], [1])
    assert "row 2 does not have" in refusal(load_samples, write(path, "count,pressure,temp °C\n3,2,5,1\n"), model)
    assert "no column 'count'" in refusal(load_samples, write(path, "temp °C,pressure\n1,2\n"), model)
    assert "row 2 has the class 'run'" in refusal(
        load_samples, write(path, joined([ROWS[0], ["1", "2", "3", "run"]])), model
    )
    assert load_samples(path, model, "calibration").y is None


@pytest.mark.parametrize(("text", "y"), [("1,2,3\n", None), ("1,2,3,idle\n", [0]), ("0,1,2\n", None)])
def test_a_later_table_without_a_header_goes_by_position(tmp_path, model, text, y):
    samples = load_samples(write(tmp_path / "new.csv", text), model)
    assert samples.x.tolist() == [[float(cell) for cell in text.split(",")[:3]]]
    assert y == (samples.y if samples.y is None else samples.y.tolist())


def test_the_training_table_gives_its_held_out_rows_again(tmp_path):
    dataset = load_dataset(write(tmp_path / "t.csv", CLEAN), seed=5)
    model, again = model_for(dataset), write(tmp_path / "again.csv", SAVED["decimal commas"])
    assert np.array_equal(load_samples(again, model).x, dataset.test.x)
    assert set(load_samples(again, model, "calibration").x[:, 0]) == set(X[:, 0]) - set(dataset.test.x[:, 0])
    assert np.array_equal(load_samples(again, model, "all").x, X)


def test_a_separate_test_table_keeps_the_training_classes_and_columns(tmp_path):
    write(tmp_path / "train.csv", CLEAN)
    test = write(tmp_path / "test.csv", "label,count,pressure,temp °C\nüberlast,3,2,1\n")
    for dataset in load_dataset(tmp_path), load_dataset(tmp_path / "train.csv", DataOptions(test_data=test)):
        assert (dataset.test.x.tolist(), dataset.test.y.tolist()) == ([[1, 2, 3]], [2])
        assert len(dataset.train) + len(dataset.validation) == 30


def test_limits(tmp_path, monkeypatch):
    assert "columns; the limit is" in refusal(load_dataset, write(tmp_path / "t.csv", "1," * 70_000 + "\n"))
    monkeypatch.setattr(limits, "TABLE_BYTES", 100)
    assert "the limit is 100" in refusal(load_dataset, write(tmp_path / "t.csv", CLEAN))


@settings(max_examples=150)
@given(
    st.lists(
        st.tuples(st.integers(0, 400), st.sampled_from([*b'",;\t\n\r\0 .-e\\#\xff\xc3']), st.integers(0, 9)), max_size=4
    ),
    st.integers(0, 900),
)
def test_a_damaged_table_is_read_or_refused_in_one_line(tmp_path, edits, length):
    content = bytearray(CLEAN.encode())
    for place, byte, span in edits:
        content[place : place + span] = [byte]
    (tmp_path / "t.csv").write_bytes(content[: 900 - length])
    try:
        assert np.isfinite(load_dataset(tmp_path / "t.csv").train.x).all()
    except McugenError as error:
        assert re.fullmatch(r".{10,1500}", str(error))


def test_a_sweep_of_temperatures_is_no_clock(tmp_path):
    text = "T,p,phase\n" + "".join(f"{i - 9.5},1,{'ice' if i < 10 else 'water'}\n" for i in range(20))
    assert load_dataset(write(tmp_path / "t.csv", text)).reading.columns == (
        "T",
        "p",
    )


def test_numbers_in_a_table_are_not_taken_for_named_classes(tmp_path, model):
    path = write(tmp_path / "new.csv", joined([ROWS[0], ["1", "2", "3", "0"]]))
    assert "has the class '0'" in refusal(load_samples, path, model)


@pytest.mark.parametrize("columns", [2, 3000])
@pytest.mark.parametrize("rows", [1, 12])
def test_decimal_commas_at_any_width(tmp_path, columns, rows):
    names = [f"x{column}" for column in range(columns)]
    path = write(tmp_path / "t.csv", joined([names] + [["12,25"] * columns] * rows, ";"))
    assert load_samples(path, model_of((columns,), 2)).x.tolist() == [[12.25] * columns] * rows


def test_short_rows_under_a_wide_header_are_refused_at_once(tmp_path):
    path = write(tmp_path / "t.csv", "a," * 4999 + "a\n" + "1,2\n" * 100_000)
    assert "row 2 does not have the table's 5000 columns" in refusal(load_dataset, path)


def test_columns_may_be_listed_with_commas(tmp_path):
    path = write(tmp_path / "t.csv", joined([["a,b", *ROWS[0][1:]], *ROWS[1:]], ";"))
    assert load_dataset(path, DataOptions(ignore="pressure,count")).reading.columns == ("a,b",)
    assert load_dataset(path, DataOptions(ignore="a,b")).reading.columns == (
        "pressure",
        "count",
    )


def test_a_column_named_label_is_not_taken_for_an_input(tmp_path):
    path = write(tmp_path / "t.csv", "Label,a,b\n" + "".join(f"{i % 2},{i * 0.37 % 1},{i % 3}\n" for i in range(60)))
    with pytest.raises(McugenError, match="'Label', but its last is 'b'"):
        load_dataset(path)
    assert load_dataset(path, DataOptions(label="label")).classes == ("0", "1")
    assert load_dataset(path, DataOptions(label="b")).classes == ("0", "1", "2")


@pytest.mark.parametrize("clock", ["epoch", "unix_time", "Uptime (s)", "Elapsed", "DateTime"])
def test_more_clocks_are_left_out(tmp_path, clock):
    rows = "".join(f"{1_700_000_000 + i},{i * 0.37 % 1},{i // 30}\n" for i in range(60))
    assert load_dataset(write(tmp_path / "t.csv", f"{clock},a,k\n{rows}")).reading.columns == ("a",)


def test_changes_that_float32_would_lose_are_refused(tmp_path):
    def table(step):
        return write(tmp_path / "t.csv", "hz,k\n" + "".join(f"{1e7 + i * step},{i % 2}\n" for i in range(60)))

    with pytest.raises(McugenError, match="column 'hz': float32 cannot hold"):
        load_dataset(table(0.01))
    assert [np.ptp(load_dataset(table(step)).train.x) > 0 for step in (0, 1)] == [False, True]
