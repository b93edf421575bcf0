"""What the manual names exists: pages, headings, commands, options, files and tests."""

import re
from pathlib import Path

import click
import pytest

from mcugen.cli import main

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("examples/**/README.md")])
CONTEXT = click.Context(main)
COMMANDS = {name: main.get_command(CONTEXT, name) for name in main.list_commands(CONTEXT)}
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())


def text(page):
    return page.read_text(encoding="utf-8")


def options(*commands):
    return {
        name for command in commands for each in command.get_params(CONTEXT) for name in each.opts + each.secondary_opts
    }


def anchors(page):
    headings = re.findall(r"^#+ (.*)", text(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_links_and_paths_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", text(page)):
        target = page.parent / name if name else page
        assert target.exists() and (not anchor or anchor in anchors(target)), (name, anchor)
    paths = re.findall(
        r"(?<![\w/.])(?:mcugen|tests|benchmarks|firmware|templates)/[\w/.-]*[\w/](?![\w/.-]*[*<{])", text(page)
    )
    paths += [
        f"benchmarks/{name.replace('.', '/')}.py" for name in re.findall(r"-m benchmarks\.([\w.]*\w)", text(page))
    ]
    assert not [path for path in paths if not (ROOT / path).exists() and not re.search("[A-Z]{4}", path)]


@each_page
def test_command_lines_have_real_options(page):
    for name, rest in re.findall(r"(?:^|`)mcugen ([a-z]+) ([^`#\n]*)", text(page), re.MULTILINE):
        if name in COMMANDS:
            assert set(re.findall(r"--[a-z-]+", rest)) <= options(COMMANDS[name]), (name, rest)


def test_every_command_is_listed_with_real_options():
    listing = text(ROOT / "docs/commands.md")
    assert not [name for name in COMMANDS if f"| `mcugen {name} " not in listing]
    assert set(re.findall(r"--[a-z][a-z-]+", listing)) <= options(*COMMANDS.values())


def test_every_option_is_in_the_manual():
    named = set(re.findall(r"(?<!\w)--?[a-zA-Z][a-z-]*", "".join(map(text, ROOT.glob("docs/*.md")))))
    every = (each for command in COMMANDS.values() for each in command.params if isinstance(each, click.Option))
    assert not [each.opts for each in every if named.isdisjoint(each.opts)]


def test_the_tests_of_common_faults_exist():
    table = text(ROOT / "docs/verification.md").partition("| Fault | Tests |")[2]
    named = set(re.findall(r"`([a-z]\w+)`", table))
    defined = set(re.findall(r"def test_(\w+)", "".join(map(text, ROOT.glob("tests/**/test_*.py")))))
    assert named and not named - defined
