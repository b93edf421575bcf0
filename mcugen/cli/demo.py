"""mcugen demo"""

from pathlib import Path

import click

from mcugen.api.demo import EPOCHS, FOLDER, Demo, run_demo
from mcugen.cli import common
from mcugen.cli.export import print_export
from mcugen.cli.train import epoch_line
from mcugen.cli.verify import print_verification
from mcugen.toolchain.process import command_line
from mcugen.train.run import Listener


@click.command("demo")
@click.option("-o", "--output", "folder", type=common.PATH, default=FOLDER, show_default=True, metavar="DIR")
@common.json_option
def command(folder: Path, as_json: bool) -> None:
    """Train LeNet-5 on a sample of MNIST, export it for Cortex-M4, and verify the C."""
    common.note(f"Training LeNet-5 for {EPOCHS} epochs on the sample of MNIST that ships with mcugen")
    with common.progress() as bars:
        bar = bars.add_task("Training", total=1)
        listener = Listener(
            lambda done: bars.update(
                bar, completed=done, description="Training" if done < 1 else "Exporting, verifying"
            ),
            lambda figures, epochs: bars.console.print(epoch_line(figures, epochs), soft_wrap=True),
        )
        demo = run_demo(folder, listener)
    (common.print_json if as_json else _print_demo)(demo)
    if not demo.verification.passed:
        raise click.exceptions.Exit(1)


def _print_demo(demo: Demo) -> None:
    common.say(f"Trained {demo.model}: {demo.accuracy:.2%} right on the test images")
    if demo.score:
        common.say(f"({demo.score.context})")
    common.say()
    print_export(demo.export)
    common.say()
    print_verification(demo.verification)
    common.say()
    model, folder = command_line([demo.model]), command_line([demo.export.folder])
    common.say("Next:", "bold")
    common.print_facts(
        {
            f"  mcugen predict {model} IMAGE": "read a digit of your own",
            f"  mcugen bench {folder}": "count its cycles",
            f"  mcugen report {folder}": "see it all on one page",
        }
    )
