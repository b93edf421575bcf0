"""Random changes to sound, so that a few clean clips stand for all that a microphone's windows will hold."""

from dataclasses import replace

import numpy as np

from mcugen.data import Dataset
from mcugen.data.activity import sounds
from mcugen.data.sound import FULL_SCALE, as_samples
from mcugen.ir.model import Samples
from mcugen.ir.numerics import Array
from mcugen.train.losses import NO_CLASS
from mcugen.train.noise import Noise, log_uniform
from mcugen.train.recipe import Augment

SPEEDS = 9
TRIAL_CLIPS = 256
OVERHANG = 0.06  # seconds by which a word may leave the window; its measured extent is wider than the truth
QUIETEST_PEAK = 200  # that a gain may lead to
SIGNAL_TO_NOISE = 1.2, 300  # in amplitude: 2 to 50 dB
FRAGMENT_SHARE = 0.35  # of the background windows: the beginning or the end of a word, as a stream has them
FRAGMENT_ENERGY = 0.02, 0.3  # of the word
PAUSE_SECONDS, MOST_PAUSES = 0.2, 500


class Mixer:
    """Its draws at the start depend on the seed alone."""

    def __init__(self, augment: Augment, data: Dataset, seed: int) -> None:
        assert data.reading.rate_hz
        self.augment, self.rate, self.window = augment, data.reading.rate_hz, data.input_shape[1]
        self.clips = data.train.x.reshape(-1, self.window)
        self.extents = self._extents(self.clips)
        own = [*data.noise, *self._pauses(max(len(data.noise), 1))]
        self.noise = Noise(self.window, self.rate, own, np.random.default_rng([seed, 0, 1]))
        places = np.outer(1 + np.linspace(-1, 1, SPEEDS) * augment.speed, np.arange(self.window) - self.window // 2)
        self._steps, self._fractions = np.floor(places).astype(np.intp), (places % 1).astype(np.float32)

    def _extents(self, clips: Array) -> list[range]:
        return [range(found[0].start, found[-1].stop) for found in (sounds(clip, self.rate) for clip in clips)]

    def _pauses(self, count: int) -> list[Array]:
        """The noise of the rooms in which the clips were recorded, joined into at most so many recordings."""
        margin, found = round(self.rate * PAUSE_SECONDS / 2), []
        for at in range(0, len(self.clips), -(-len(self.clips) // MOST_PAUSES)):
            clip, extent = self.clips[at], self.extents[at]
            sides = clip[: max(extent.start - margin, 0)], clip[extent.stop + margin :]
            found += [side for side in map(np.trim_zeros, sides) if len(side) > margin]
        joined = [np.concatenate(found[first::count]) for first in range(min(count, len(found)))]
        return [sound for sound in joined if len(sound) > 2 * self.window]

    def batch(self, chosen: Array, labels: Array, random: np.random.Generator) -> tuple[Array, Array]:
        """These training clips, each changed, and then windows of no class; with their labels."""
        return self._mixed(self.clips[chosen], [self.extents[at] for at in chosen], labels, random)

    def trial(self, samples: Samples, random: np.random.Generator) -> Samples:
        """The like of a batch, from other clips."""
        samples = _filled(samples)
        assert samples.y is not None
        clips = samples.x.reshape(-1, self.window)
        return Samples(*self._mixed(clips, self._extents(clips), samples.y, random))

    def as_heard(self, data: Dataset, random: np.random.Generator) -> Dataset:
        """A few of its clips, as a stream would bring them. No validation clip comes twice, as they are scored."""

        def varied(samples: Samples) -> Samples:
            clips = samples.x.reshape(-1, self.window)
            windows = [self._varied(*pair, random) for pair in zip(clips, self._extents(clips), strict=True)]
            return Samples(np.reshape(windows, samples.x.shape), samples.y)

        return replace(data, train=varied(_filled(data.train)), validation=varied(data.validation.spread(TRIAL_CLIPS)))

    def _mixed(
        self, clips: Array, extents: list[range], labels: Array, random: np.random.Generator
    ) -> tuple[Array, Array]:
        count = round(len(clips) * self.augment.background / (1 - self.augment.background))
        windows = [self._varied(clip, extent, random) for clip, extent in zip(clips, extents, strict=True)]
        for at in random.integers(len(clips), size=count):
            is_fragment = (
                self.augment.slide and random.random() < FRAGMENT_SHARE and len(extents[at]) < 0.9 * self.window
            )
            windows.append(
                self._varied(clips[at], extents[at], random, cut=True)
                if is_fragment
                else as_samples(self.noise.background(random))
            )
        return np.stack(windows)[:, None, :, None], np.concatenate([labels, np.full(count, NO_CLASS)])

    def _varied(self, clip: Array, extent: range, random: np.random.Generator, cut: bool = False) -> Array:
        augment, window = self.augment, self.window
        sound, middle = clip.astype(np.float32), (extent.start + extent.stop) // 2
        if augment.speed:
            sound, middle = self._at_some_speed(sound, middle, random), window // 2
        if augment.tilt:
            sound[1:] += sound[:-1] * random.uniform(-augment.tilt, augment.tilt)
        word = sound[max(middle - len(extent) // 2, 0) : middle + len(extent) // 2 + 1]
        level, peak = float(word.std()), max(float(np.abs(word).max()), 1)
        if cut:
            sound = _fragment(np.roll(sound, window // 2 - middle), random)
        elif augment.slide:
            room = (window - len(extent)) // 2 + round(OVERHANG * self.rate)
            sound = np.roll(sound, window // 2 - middle + random.integers(-room, room + 1))
        if random.random() < augment.noise:
            sound += self.noise.draw(random) * (level / log_uniform(*SIGNAL_TO_NOISE, random))
        most = 10 ** (augment.gain / 20)
        lowest, highest = np.clip([QUIETEST_PEAK / peak, FULL_SCALE / peak], (1 / most, 1), (1, most))
        sound *= log_uniform(lowest, highest, random)
        return as_samples(sound)

    def _at_some_speed(self, sound: Array, middle: int, random: np.random.Generator) -> Array:
        """Faster and higher, or slower and lower, with the sample `middle` in the middle."""
        speed = random.integers(SPEEDS)
        places = self._steps[speed] + middle
        before, after = sound.take(places, mode="wrap"), sound.take(places + 1, mode="wrap")
        return np.asarray(before + (after - before) * self._fractions[speed])


def _filled(samples: Samples) -> Samples:
    samples = samples.spread(TRIAL_CLIPS)
    return samples.take(np.arange(TRIAL_CLIPS) % len(samples))


def _fragment(sound: Array, random: np.random.Generator) -> Array:
    """A word that has only begun at the window's end, or has nearly left at its start."""
    way = random.choice([1, -1])
    sound = sound[::way]
    energy = np.cumsum(np.square(sound - sound.mean()))
    kept = int(np.searchsorted(energy, energy[-1] * random.uniform(*FRAGMENT_ENERGY)))
    return np.concatenate([np.zeros(len(sound) - kept, np.float32), sound[:kept]])[::way]
