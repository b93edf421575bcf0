"""Every way in which `chains` lays out its band and unrolls its tile."""

import pytest

from tests.backend.test_kernels import EXTREME, RELU, four_pixels, kernels_of, pooled, prefer
from tests.graphs import Builder
from tests.support import assert_exact

WAYS = {
    "by rows": lambda step: getattr(step.parameters, "link", None) and step.template == "chains_sliding",
    "by bytes": lambda step: getattr(step.parameters, "pairs", None),
    "by maps": lambda step: step.parameters.multiply.parameters.skips,
    "by taps": lambda step: step.template == "chains_gathered" and not step.parameters.patches,
    "staged": lambda step: getattr(step.parameters, "patches", None),
}


def taking(monkeypatch, way, end):
    taken = []

    def pick(steps):
        taken.extend(chosen := list(filter(WAYS[way], steps)))
        return steps and [(chosen or steps)[end]]

    prefer(monkeypatch, "chains", pick)
    return taken


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(
    ("shape", "build", "optimize", "end"), [((9, 21, 3), four_pixels, "memory", 0), ((17, 22, 1), pooled, "speed", -1)]
)
def test_each_way_is_exact(monkeypatch, way, shape, build, optimize, end):
    taken = taking(monkeypatch, way, end)
    code = assert_exact(build(Builder(shape, seed=4)).graph(), "cortex-m4", optimize, trace=False)
    assert taken and set(kernels_of(code)) == {"chains"}


@pytest.mark.parametrize("way", ["by rows", "by taps"])
def test_signed_inputs_of_every_remainder(monkeypatch, way):
    taken = taking(monkeypatch, way, 0)
    net = Builder((3, 5, 39), seed=2, input_type="int8").conv(3, padding="same", **EXTREME).conv(2, (1, 2), **RELU)
    assert_exact(net.graph(), "cortex-m4", trace=False)
    assert taken
