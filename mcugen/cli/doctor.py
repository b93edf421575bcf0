from collections import defaultdict

import click
from rich.text import Text

from mcugen.api.doctor import check_tools
from mcugen.cli.common import json_option, print_facts, print_json, print_table, say


@click.command("doctor")
@click.option("--all-systems", is_flag=True, help="Show how to install every tool on Linux, macOS and Windows.")
@json_option
def command(all_systems: bool, as_json: bool) -> None:
    """Show which compilers, emulators, programmers and ports there are, and how to install what is missing."""
    checkup = check_tools()
    if as_json:
        print_json(checkup)
        return
    rows = [
        (
            status.name,
            Text(status.version or "found", "green") if status.found else Text("missing", "red"),
            status.tool.purpose,
        )
        for status in checkup.tools
    ]
    print_table(("tool", "version", "needed to"), rows)
    say()
    builds = defaultdict(list)
    for place, compiler in checkup.compilers.items():
        builds[compiler or "no compiler"].append(place)
    print_table(("compiler", "used for"), [(compiler, ", ".join(places)) for compiler, places in builds.items()])
    say()
    print_facts(
        {
            "serial ports": ", ".join(map(str, checkup.ports)) or "none",
            "probes": ", ".join(map(str, checkup.probes)) or "none",
            "can flash": ", ".join(checkup.can_flash) or "no board",
            "can emulate": ", ".join(checkup.can_emulate) or "no board",
        }
    )
    for status in checkup.tools:
        if all_systems or not status.found:
            say()
            say(f"To install {status.name}:", "bold")
            print_facts({"  Linux": status.tool.linux, "  macOS": status.tool.macos, "  Windows": status.tool.windows})
