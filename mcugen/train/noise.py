"""What a microphone hears when nobody speaks: the user's recordings of it, and made-up noise of many kinds."""

from collections.abc import Sequence

import numpy as np

from mcugen.ir.numerics import Array

MADE_UP = 96  # recordings, each two windows long
OWN_SHARE = 0.5  # of the noise that is drawn, if the user has some
KNOTS = 8  # of a made-up spectrum, from the lowest frequency to the highest
LOWEST_HZ, MAINS_HZ = 30, (50, 60)
LEVELS = 0.2, 50_000  # root mean squares, from under the last bit to clipping
SILENT_SHARE, GATED_SHARE = 0.06, 0.3  # of the background windows


class Noise:
    def __init__(self, window: int, rate: float, own: Sequence[Array], random: np.random.Generator) -> None:
        self.window = window
        self._made_up = [_unit(_made_up(2 * window, rate, random)) for _ in range(MADE_UP)]
        self._own = [sound if len(sound) >= window else np.resize(sound, 2 * window) for sound in own]

    def draw(self, random: np.random.Generator) -> Array:
        """A window whose root mean square is about 1. It is not to be written to."""
        is_own = self._own and random.random() < OWN_SHARE
        kinds = self._own if is_own else self._made_up
        sound = kinds[random.integers(len(kinds))]
        start = random.integers(len(sound) - self.window + 1)
        return _unit(sound[start : start + self.window]) if is_own else sound[start : start + self.window]

    def background(self, random: np.random.Generator) -> Array:
        """A window of silence, or of noise at any level, which may start or stop within it."""
        if random.random() < SILENT_SHARE:
            return np.zeros(self.window, np.float32)
        level = max(log_uniform(*LEVELS, random) for _ in range(2))  # loud noise is the harder to tell from a word
        sound = self.draw(random) * level
        if random.random() < GATED_SHARE:
            length = round(self.window * log_uniform(0.005, 1, random))
            start = random.integers(-length // 2, self.window - length // 2)
            sound[: max(start, 0)] = sound[start + length :] = 0
            sound += self.draw(random) * (float(sound.std()) * log_uniform(1e-4, 0.3, random))
        return np.asarray(sound)


def log_uniform(low: float, high: float, random: np.random.Generator) -> float:
    return float(low * (high / low) ** random.random())


def _unit(sound: Array) -> Array:
    sound = (sound - sound.mean()).astype(np.float32)
    return np.asarray(sound / max(float(sound.std()), 1e-9))


def _made_up(length: int, rate: float, random: np.random.Generator) -> Array:
    """Hiss from blue to brown: plain, or uneven, swelling, or with a hum or a whine."""
    hertz, seconds = np.maximum(np.fft.rfftfreq(length, 1 / rate), LOWEST_HZ), np.arange(length) / rate
    slope = random.choice([0, 0, -0.5, -1, random.uniform(-1.2, 0.5)])
    bumps = random.normal(0, random.choice([0, 0.5, 1]), KNOTS)
    colour = hertz**slope * np.exp(np.interp(np.sqrt(hertz), np.linspace(0, np.sqrt(hertz[-1]), KNOTS), bumps))
    sound = _unit(np.fft.irfft(np.fft.rfft(random.normal(size=length)) * colour, length))
    kind = random.random()
    if kind < 0.2:
        return np.asarray(sound * np.exp(np.sin(2 * np.pi * log_uniform(0.3, 8, random) * seconds)))
    if kind < 0.4:
        pitch = random.choice(MAINS_HZ) if kind < 0.3 else log_uniform(0.01, 0.45, random) * rate
        orders = np.arange(1, min(int(random.integers(1, 12)), int(rate / 2 / pitch)) + 1)
        hum = np.sin(2 * np.pi * pitch * np.outer(seconds, orders)) @ (random.random(len(orders)) / orders)
        return np.asarray(_unit(hum) + sound * log_uniform(1e-4, 0.5, random))
    return sound
