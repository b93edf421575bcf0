"""The whole job in one call, on data that ships with the package."""

from dataclasses import dataclass, replace
from pathlib import Path

from mcugen.api.export import Exported, export_model
from mcugen.api.train import train_model
from mcugen.api.verify import Verification, verify_export
from mcugen.data.sources import SAMPLE
from mcugen.errors import McugenError
from mcugen.files import PathLike
from mcugen.metrics import Score, recorded_score
from mcugen.runners.emulators import require_tools
from mcugen.store.model_file import save_model
from mcugen.targets.cpus import CPUS, DEFAULT_CPU
from mcugen.toolchain.compilers import host_compiler
from mcugen.train.run import Listener

FOLDER, MODEL_FILE = "mcugen-demo", "lenet5-demo.npz"
EPOCHS = 8
CPU = CPUS[CPUS[DEFAULT_CPU].stand_in or DEFAULT_CPU]


@dataclass(frozen=True)
class Demo:
    model: Path
    accuracy: float  # of the float model on the sample's test images; `verification` has the C's
    export: Exported
    verification: Verification
    score: Score | None  # of `accuracy`


def run_demo(folder: PathLike = FOLDER, listener: Listener | None = None) -> Demo:
    """Train LeNet-5 on the MNIST sample, export it for Cortex-M4, and verify the C on the sample's test images."""
    host_compiler()  # if there is none, say so before training
    model, path = train_model("lenet5", SAMPLE, epochs=EPOCHS, listener=listener), Path(folder, MODEL_FILE)
    exported = export_model(model, folder, target=CPU.name)
    save_model(model, path)
    test = model.training["test"]
    return Demo(path, test["accuracy"], exported, _verify(exported), recorded_score(test))


def _verify(exported: Exported) -> Verification:
    try:
        require_tools(CPU)
    except McugenError as error:
        result = verify_export(exported.source, SAMPLE, on="host")
        return replace(result, notes=(*result.notes, f"the demo ran on the host alone: {error}"))
    return verify_export(exported.source, SAMPLE)
