"""Writes synthetic speech: words/WORD/*.wav, and live.wav, in which one more voice says three words over noise."""

import wave
from pathlib import Path

import numpy as np

RATE = 8000  # Hz
VOWELS = {"a": (750, 1200), "e": (500, 1900), "i": (290, 2300), "o": (480, 850), "u": (320, 750)}  # formants, Hz
WORDS = {"hi": "aai", "wow": "uau", "yo": "ioo"}
random = np.random.default_rng(0)


def say(word):
    """The harmonics of a voice, through formants that glide from vowel to vowel."""
    progress = np.linspace(0, 1, round(RATE * random.uniform(0.35, 0.6)))
    pitch = random.uniform(100, 220) * (1 + random.uniform(-0.2, 0.1) * progress)
    formants = np.array([VOWELS[letter] for letter in WORDS[word]]).T * random.uniform(0.92, 1.1)
    orders = np.arange(1, 3500 // pitch.max())[:, None]
    gains = sum(1 / (1 + ((orders * pitch - np.interp(progress, [0, 0.5, 1], each)) / 90) ** 2) for each in formants)
    voice = (gains * np.sin(2 * np.pi * orders * np.cumsum(pitch) / RATE)).sum(axis=0)
    return voice * np.sin(np.pi * progress) ** 0.5 * random.uniform(1500, 6000)


def save(path, sound):
    path.parent.mkdir(parents=True, exist_ok=True)
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, RATE, 0, "NONE", ""))
        file.writeframes((sound + random.normal(0, 30, len(sound))).astype(np.int16).tobytes())


for word in WORDS:
    for take in range(30):
        save(Path("words", word, f"{take}.wav"), say(word))
save(Path("live.wav"), np.concatenate([np.pad(say(word), RATE) for word in ("yo", "hi", "wow")]))
