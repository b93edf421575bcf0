import base64
import csv
import re
import sys
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pytest

import mcugen
from tests import needs
from tests.data.makers import model_of, refusal

NAMES = ("$\\frac{a$", "</td><script>alert(1)</script>", "猫 & \x07")


class Page(HTMLParser):
    def __init__(self, report):
        super().__init__()
        self.tags, self.text, self.figures = set(), [], {}
        self.feed(report.path.read_text(encoding="utf-8"))

    @property
    def percentages(self):
        return re.findall(r"\d+\.\d\d%", " ".join(self.text))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        attributes = dict(attributes)
        assert "href" not in attributes
        if "src" in attributes:
            drawing = base64.b64decode(attributes["src"].removeprefix("data:image/svg+xml;base64,"), validate=True)
            self.figures[attributes["alt"]] = set(ElementTree.fromstring(drawing).itertext())

    def handle_data(self, data):
        self.text.append(data)


@pytest.fixture(autouse=True)
def matplotlib():
    needs.package("matplotlib")


def exported(tmp_path, architecture, labels, **options):
    random = np.random.default_rng(0)
    with (tmp_path / "t.csv").open("w", newline="", encoding="utf-8") as file:
        rows = [(random.normal(row // 100), random.normal(), labels[row // 100]) for row in range(300)]
        csv.writer(file).writerows([("<b>a", "b", "label"), *rows])
    model = mcugen.train_model(architecture, tmp_path / "t.csv", options=mcugen.DataOptions(**options), epochs=5)
    return mcugen.export_model(model, tmp_path / "out", target="cortex-m4", max_loss=100).folder


def test_every_section_and_users_labels_as_text(tmp_path):
    needs.program("arm-none-eabi-gcc")
    folder = exported(tmp_path, "mlp", NAMES)
    page = Page(mcugen.write_report(folder, data=tmp_path / "t.csv"))
    assert len(page.figures) == 4 and not {"script", "b", "link"} & page.tags
    assert {*NAMES, "<b>a", "Cycles by layer"} <= set(page.text)
    score = mcugen.evaluate(folder, tmp_path / "t.csv").score
    assert page.percentages[:4] == [f"{share:.2%}" for share in (score.accuracy, *score.interval, score.baseline)]
    shares = [share for each in score.by_class for share in (each.precision, each.recall, each.f1)]
    del page.text[: page.text.index("By class")]
    assert page.percentages[:9] == [f"{share:.2%}" for share in shares]


def test_it_leads_with_the_exported_models_accuracy_and_shows_every_column(tmp_path, monkeypatch):
    random, names = np.random.default_rng(0), [f"sensor {index}" for index in range(30)]
    rows = [(*random.normal(size=30), "xy"[row % 2]) for row in range(300)]
    with (tmp_path / "t.csv").open("w", newline="") as file:
        csv.writer(file).writerows([(*names, "label"), *rows])
    model = mcugen.train_model("mlp", tmp_path / "t.csv", epochs=1)
    export = mcugen.export_model(model, tmp_path / "out", precision="int8", max_loss=100)
    assert export.quality.accuracy_after != model.training["test"]["accuracy"]
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setitem(sys.modules, "ziglang", None)
    page = Page(mcugen.write_report(export.folder))
    assert page.percentages[0] == f"{export.quality.accuracy_after:.2%}"
    assert set(names) <= set(page.text)


def test_windows_without_a_cross_compiler(tmp_path, monkeypatch):
    folder = exported(tmp_path, "conv1d", ("x", "y", "z"), window=4)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setitem(sys.modules, "ziglang", None)
    report = mcugen.write_report(folder)
    assert "cycles were not measured" in report.notes[0] and "Work by layer" in Page(report).text
    assert "<b>a" in Page(report).text and "A misclassified sample" in Page(report).figures


def test_regression(tmp_path):
    folder = exported(tmp_path, "mlp", (0.5, 1.5, 2.5), task="regression")
    page = Page(mcugen.write_report(folder))
    assert "label" in page.text and "Predicted values against true ones" in page.figures


def test_a_bare_model_and_files_that_are_not_reports(tmp_path, monkeypatch):
    folder = mcugen.export_model(model_of((4,)), tmp_path / "out").folder
    first = mcugen.write_report(folder).path.read_bytes()
    assert mcugen.write_report(folder).path.read_bytes() == first
    assert "is not a report" in refusal(mcugen.write_report, folder, folder / "nerve.c")
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert "[report]" in refusal(mcugen.write_report, folder)
