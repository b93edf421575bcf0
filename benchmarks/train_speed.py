"""An epoch of each preset in mcugen and in PyTorch, side by side on the CPU.

    python benchmarks/train_speed.py --data mnist [PRESET ...]

Both get the same layers, batches of 64, cross-entropy and AdamW (Muon in mcugen, where the preset says
so), and may use every core.
PyTorch is spared work that mcugen does: its samples are already scaled floats, with no augmentation, no
connection table and no rounding of weights. It runs in both memory layouts, and the faster one counts.
"""

import argparse
import time
from dataclasses import replace

import numpy as np
import torch
from threadpoolctl import threadpool_info, threadpool_limits
from torch import nn

from mcugen import Samples
from mcugen.data import Dataset, load_dataset
from mcugen.ir import ops
from mcugen.ir.ops.batch_norm import BatchNorm
from mcugen.train.architecture import LstmLayer, read_architecture
from mcugen.train.trainer import Trainer

BATCH = 64


def sensor_windows(count=20_000, length=128, channels=6, classes=6):
    """Synthetic: noise, in the shape of a typical motion data set."""
    random = np.random.default_rng(0)
    samples = Samples(
        random.standard_normal((count, 1, length, channels), np.float32), random.integers(classes, size=count)
    )
    return Dataset(samples, samples, None, "classification", tuple(map(str, range(classes))), False)


class LastState(nn.Module):
    def __init__(self, op):
        super().__init__()
        self.cells = (nn.GRU if isinstance(op, ops.Gru) else nn.LSTM)(op.input_weight.shape[1], op.units)

    def forward(self, maps):
        return self.cells(maps[:, :, 0].permute(2, 0, 1))[0][-1]


def torch_layer(op, shape):
    match op:
        case ops.Pad():
            return nn.ConstantPad2d(op.widths[0][0], op.value)
        case ops.Conv():
            return nn.Conv2d(shape[-1], len(op.weight), op.window.size, op.window.stride, op.window.padding[::2])
        case ops.Dense():
            return nn.Linear(*op.weight.shape[::-1])
        case ops.MaxPool():
            return nn.MaxPool2d(op.window.size, op.window.stride)
        case ops.AveragePool():
            return nn.AvgPool2d(op.window.size, op.window.stride)
        case ops.Gru() | ops.Lstm():
            return LastState(op)
        case BatchNorm():
            return nn.BatchNorm2d(shape[-1])
    return {ops.Activation: nn.Tanh, ops.Clip: nn.ReLU, ops.Reshape: nn.Flatten}[type(op)]()


def torch_epoch(trainer, layout):
    """A function that trains the same network in PyTorch for an epoch."""
    graph, samples = trainer.network.graph, trainer.data.train
    nodes = graph.nodes[: list(graph.by_name).index(graph.scores) + 1]
    network = nn.Sequential(*(torch_layer(node.op, graph.shapes[node.inputs[0]]) for node in nodes))
    network = network.to(memory_format=layout)
    scaled = ((samples.x - trainer.inputs.center) / trainer.inputs.spread).astype(np.float32)
    x, y = torch.from_numpy(scaled).permute(0, 3, 1, 2), torch.from_numpy(samples.y)
    optimizer = torch.optim.AdamW(network.parameters(), 0.001, fused=True)

    def epoch():
        for chosen in torch.randperm(len(x)).split(BATCH):
            optimizer.zero_grad()
            nn.functional.cross_entropy(network(x[chosen].contiguous(memory_format=layout)), y[chosen]).backward()
            optimizer.step()

    return epoch


def compare(preset, data, repeats, clock):
    design = read_architecture("gru" if preset == "lstm" else preset)
    if preset == "lstm":
        design = replace(design, layers=(design.layers[0], LstmLayer(units=32), design.layers[2]))
    trainer = Trainer(replace(design, recipe=design.recipe.changed({"batch_size": BATCH})), data, seed=0)

    def ours():
        with threadpool_limits(1, "blas"):
            trainer.run_epoch(0, lambda _: None)

    runners = [ours, torch_epoch(trainer, torch.contiguous_format), torch_epoch(trainer, torch.channels_last)]
    times = np.empty((repeats, len(runners)))
    for repeat, index in np.ndindex(times.shape):
        start = clock()
        runners[index]()
        times[repeat, index] = clock() - start
    own, plain, last = times.min(axis=0)
    print(f"{preset:<10}{own:8.2f} s{plain:8.2f} s{last:13.2f} s{min(plain, last) / own:8.2f}×", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument(
        "presets", nargs="*", default=["lenet5", "mlp", "conv1d", "tiny-cnn", "deep-cnn", "gru", "lstm"]
    )
    parser.add_argument("--data", default="mnist")
    parser.add_argument("--repeats", type=int, default=3, help="epochs of each; the fastest counts")
    parser.add_argument("--one-thread", action="store_true", help="compare CPU time on one thread, for a busy machine")
    arguments = parser.parse_args()
    clock = time.process_time if arguments.one_thread else time.perf_counter
    if arguments.one_thread:
        torch.set_num_threads(1)
    images = load_dataset(arguments.data)
    kernels = {pool["architecture"] for pool in threadpool_info() if "architecture" in pool}
    print(f"NumPy {np.__version__} with BLAS kernels for {', '.join(kernels)}")
    print(f"PyTorch {torch.__version__} on {torch.get_num_threads()} threads")
    print(f"{'preset':<10}{'mcugen':>10}{'PyTorch':>10}{'channels last':>15}{'speed-up':>9}")
    for preset in arguments.presets:
        compare(preset, sensor_windows() if preset in ("conv1d", "gru", "lstm") else images, arguments.repeats, clock)


if __name__ == "__main__":
    main()
