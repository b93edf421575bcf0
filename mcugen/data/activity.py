"""Where in a recording something is heard, judged by its loudness alone."""

import numpy as np

from mcugen.ir.numerics import Array

BLOCK_SECONDS, SMOOTHED_BLOCKS = 0.01, 9
PAUSE_SECONDS = 0.25  # a shorter one lies within a word or a phrase
STEADY = 4  # a recording whose power varies by less than this factor is one long sound
FAINT = 1 / 300  # of the greatest power; less is never part of a sound
STRAY = 1 / 16  # of a usual sound's energy; less is a breath or a click


def sounds(recording: Array, rate: float) -> list[range]:
    """The samples of each word or other sound, in order. There is at least one."""
    block = max(round(rate * BLOCK_SECONDS), 1)
    if len(recording) < block * SMOOTHED_BLOCKS:
        return [range(len(recording))]
    blocks = recording[: len(recording) // block * block].reshape(-1, block)
    power = np.concatenate(
        [part.var(axis=1, dtype=np.float32) for part in np.array_split(blocks, 1 + len(blocks) // 4096)]
    )
    power = np.convolve(np.pad(power, SMOOTHED_BLOCKS // 2, "reflect"), np.ones(SMOOTHED_BLOCKS), "valid")
    peak, floor = power.max(), np.sort(power)[len(power) // 10]
    if peak <= STEADY * floor:
        return [range(len(recording))]
    loud = np.flatnonzero(power > max(FAINT * peak, np.cbrt(floor * floor * peak)))  # a third of the way up, in dB
    groups = np.split(loud, np.flatnonzero(np.diff(loud) > PAUSE_SECONDS / BLOCK_SECONDS) + 1)
    energies = np.array([(power[group] - floor).sum() for group in groups])
    least = STRAY * np.sort(energies)[len(groups) * 4 // 5]
    return [
        range(group[0] * block, (group[-1] + 1) * block)
        for group, energy in zip(groups, energies, strict=True)
        if energy >= least
    ]
