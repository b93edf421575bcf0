"""Neural networks as exact, fast, dependency-free C for microcontrollers.

Each command is one of these functions. They load on first use, which keeps `mcugen --help` quick.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mcugen.api.auto import search_model as search_model
    from mcugen.api.bench import bench_export as bench_export
    from mcugen.api.data import load_data as load_data
    from mcugen.api.demo import run_demo as run_demo
    from mcugen.api.doctor import check_tools as check_tools
    from mcugen.api.evaluate import evaluate as evaluate
    from mcugen.api.export import export_model as export_model
    from mcugen.api.flash import flash_export as flash_export
    from mcugen.api.inspect import inspect_model as inspect_model
    from mcugen.api.load import load_model as load_model
    from mcugen.api.predict import predict as predict
    from mcugen.api.record import record as record
    from mcugen.api.report import write_report as write_report
    from mcugen.api.train import build_model as build_model
    from mcugen.api.train import train_model as train_model
    from mcugen.api.verify import verify_export as verify_export
    from mcugen.data.dataset import DataOptions as DataOptions
    from mcugen.data.dataset import Dataset as Dataset
    from mcugen.errors import McugenError as McugenError
    from mcugen.importers.refusals import Refused as Refused
    from mcugen.ir.model import Model as Model
    from mcugen.ir.model import Samples as Samples
    from mcugen.store.model_file import save_model as save_model
    from mcugen.targets.boards import list_boards as list_boards
    from mcugen.train.run import Listener as Listener

_HOMES = {
    "check_tools": "api.doctor",
    "flash_export": "api.flash",
    "list_boards": "targets.boards",
    "record": "api.record",
    "run_demo": "api.demo",
    "write_report": "api.report",
    "bench_export": "api.bench",
    "verify_export": "api.verify",
    "evaluate": "api.evaluate",
    "predict": "api.predict",
    "inspect_model": "api.inspect",
    "load_data": "api.data",
    "DataOptions": "data.dataset",
    "Dataset": "data.dataset",
    "Listener": "train.run",
    "build_model": "api.train",
    "search_model": "api.auto",
    "train_model": "api.train",
    "McugenError": "errors",
    "Refused": "importers.refusals",
    "export_model": "api.export",
    "save_model": "store.model_file",
    "Model": "ir.model",
    "Samples": "ir.model",
    "load_model": "api.load",
}
__all__ = list(_HOMES)

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'mcugen' has no attribute {name!r}")
        return getattr(importlib.import_module(f"mcugen.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
