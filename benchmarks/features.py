"""Cycles, flash and RAM for one frame of each front end. Run from the project's top: python -m benchmarks.features

All figures are emulated, on noise, and are those of a whole `nerve_calc`.
"""

from dataclasses import replace

import numpy as np

from mcugen.ir import ops
from mcugen.ir.numerics import Quant
from tests.features.signals import MFCC, alone, frontend
from tests.support import measure

CPUS = ("cortex-m0", "cortex-m3", "cortex-m4")
BYTES = Quant("int8", 0.5, 0)
BANDS = ops.Spectrogram(frame=128, hop=128, edges=tuple(np.linspace(0, 0.5, 9)), centered=True)
ROWS = {
    "mfcc, 512 to 40 to 10": alone(MFCC, result=BYTES),
    "log_mel, 512 to 40": alone(replace(MFCC, cepstra=0), result=BYTES),
    "bands, 3 x 128 to 8": alone(BANDS, channels=3, result=BYTES),
    "statistics, 3 x 128": alone(ops.Statistics(frame=128, hop=128), channels=3, result=BYTES),
    "micro front end": frontend(result=BYTES),
}


def main() -> None:
    print(f"{'':24}" + "".join(f"{cpu:>12}{'flash':>7}{'RAM':>7}" for cpu in CPUS))
    for name, graph in ROWS.items():
        noise = np.random.default_rng(0).normal(0, 3000, (4, *graph.input_shape)).astype(np.int16)
        results = (measure(graph, cpu, noise) for cpu in CPUS)
        print(f"{name:24}" + "".join(f"{each.cycles:12,}{each.flash:7,}{each.ram:7,}" for each in results))


if __name__ == "__main__":
    main()
