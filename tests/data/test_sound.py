"""WAV and FLAC files as data."""

import shutil

import numpy as np
import pytest
import soundfile

from mcugen import DataOptions, McugenError, limits, load_data
from mcugen.data.sound import read_sound

RATE = 8000


def tone(hertz, seconds=0.3, rate=RATE, level=0.25):
    time = np.arange(round(seconds * rate)) / rate
    return level * np.sin(2 * np.pi * hertz * time) * np.sin(np.pi * time / seconds)


def save(path, sound, rate=RATE, subtype=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, sound, rate, subtype)
    return path


def clips(folder, count=8, name="{}.wav", **how):
    for label, hertz in ("low", 300), ("high", 900):
        for take in range(count):
            save(folder / label / name.format(take), tone(hertz + take, **how), how.get("rate", RATE))
    return folder


def pitches(samples):
    """Of each window, in Hz, which tells the file that it came from."""
    return np.abs(np.fft.rfft(samples.x[:, 0, :, 0])).argmax(axis=1).tolist()


def parts(data):
    return data.train, data.validation, data.test


@pytest.mark.parametrize(
    ("name", "rate", "subtype", "channels", "steps"),
    [
        ("a.wav", 8000, "PCM_16", 1, 1),
        ("a.wav", 8000, "PCM_U8", 1, 256),
        ("a.wav", 44100, "PCM_24", 2, 2),
        ("a.WAV", 48000, "FLOAT", 6, 2),
        ("a.wav", 4000, "PCM_32", 1, 2),
        ("a.wav", 8000, "ULAW", 1, 300),
        ("é ü.flac", 22050, "PCM_24", 2, 2),
    ],
)
def test_any_rate_depth_and_channels_give_the_same_samples(tmp_path, name, rate, subtype, channels, steps):
    path = save(tmp_path / name, np.tile(tone(440, rate=rate)[:, None], channels), rate, subtype)
    np.testing.assert_allclose(read_sound(path, RATE), tone(440) * 32768, atol=steps + 0.5, rtol=0.001)


def test_16_bit_samples_are_kept_and_high_notes_do_not_alias(tmp_path):
    samples = np.array([-32768, 32767, 0, 1, -1], np.int16)
    assert read_sound(save(tmp_path / "a.flac", samples), RATE).tolist() == samples.tolist()
    assert np.abs(read_sound(save(tmp_path / "b.wav", tone(7000, 9, 48000), 48000), RATE)).max() <= 1


def test_a_short_clip_lies_in_the_middle_of_a_second_at_no_more_than_16_khz(tmp_path):
    data = load_data(clips(tmp_path, rate=44100))
    assert (data.classes, data.input_shape, data.reading.rate_hz) == (("high", "low"), (1, 16000, 1), 16000)
    assert abs(np.average(np.arange(16000), weights=np.abs(data.train.x[0].ravel())) - 8000) < 10
    assert load_data(tmp_path, DataOptions(rate=4000, window=2000)).input_shape == (1, 2000, 1)


def test_long_words_get_a_longer_window(tmp_path):
    assert 1.3 * RATE <= load_data(clips(tmp_path, seconds=1.5)).reading.window <= 1.5 * RATE


def test_a_long_recording_gives_a_window_for_each_word_and_stays_in_one_part(tmp_path):
    random = np.random.default_rng(0)
    for label, hertz in ("low", 300), ("high", 900):
        for take in range(7):
            words = [np.pad(tone(hertz + 20 * take), random.integers(5000, 9000, 2)) for _ in range(4)]
            sound = np.concatenate(words)
            save(tmp_path / label / f"{take}.wav", sound + random.normal(0, 0.003, len(sound)))
    found = [pitches(part) for part in parts(load_data(tmp_path))]
    assert sum(map(len, found)) == 56 and sum(len(set(part)) for part in found) == 14


def test_words_in_quick_succession_share_no_window(tmp_path):
    for label, hertz in ("low", 300), ("high", 1500):
        save(tmp_path / label / "all.wav", np.concatenate([np.pad(tone(hertz + 50 * at), 1400) for at in range(20)]))
    x = np.concatenate([part.x for part in parts(load_data(tmp_path))]).astype(float)
    np.testing.assert_allclose(np.square(x).sum(axis=(1, 2, 3)), [np.square(tone(300) * 32768).sum()] * 40, rtol=0.01)


def test_a_phrase_with_a_pause_is_one_sample(tmp_path):
    for label, hertz in ("low", 300), ("high", 900):
        for take in range(4):
            save(tmp_path / label / f"{take}.wav", np.pad(np.tile(np.pad(tone(hertz + take), 2000), 2), RATE))
    assert sum(map(len, parts(load_data(tmp_path)))) == 8


def test_a_stray_file_of_another_kind_is_passed_over(tmp_path):
    (clips(tmp_path / "sound") / "low" / "notes.csv").write_text("1,2\n")
    assert load_data(tmp_path / "sound").reading.is_sound
    for label in range(2):
        save(tmp_path / "tables" / str(label) / "comment.wav", tone(300))
        for take in range(3):
            rows = np.random.default_rng([label, take]).normal(size=(20, 2))
            np.savetxt(tmp_path / "tables" / str(label) / f"{take}.csv", rows, "%.3f", ",")
    assert load_data(tmp_path / "tables").input_shape == (2,)


def test_a_steady_sound_is_cut_into_whole_windows(tmp_path):
    for seed, label in enumerate("ab"):
        save(tmp_path / label / "all.wav", np.random.default_rng(seed).normal(0, 0.1, 12 * RATE + 100))
    data = load_data(tmp_path)
    assert sum(map(len, parts(data))) == 24 and any("too few recordings" in note for note in data.notes)


def test_copies_never_fall_on_both_sides(tmp_path):
    clips(clips(tmp_path), name="copy {}.wav")
    for seed in range(3):
        train, validation, test = (set(pitches(part)) for part in parts(load_data(tmp_path, seed=seed)))
        assert not (train & test or train & validation or validation & test)


def test_speech_commands_layout(tmp_path):
    clips(tmp_path, name="speaker{}_nohash_0.wav")
    save(tmp_path / "_background_noise_" / "tap.wav", tone(50, 3))
    (tmp_path / "_background_noise_" / "README.md").write_text("About")
    data = load_data(tmp_path)
    assert data.classes == ("high", "low") and [len(noise) for noise in data.noise] == [3 * RATE]
    assert len({pitch % 100 for pitch in pitches(data.test)}) * 2 == len(data.test)  # both words of a speaker
    (tmp_path / "testing_list.txt").write_text("low/speaker2_nohash_0.wav\r\nhigh/speaker5_nohash_0.wav\r\n")
    assert sorted(pitches(load_data(tmp_path).test)) == [302, 905]


def test_given_parts_are_kept_less_what_training_has(tmp_path):
    clips(tmp_path / "train")
    save(tmp_path / "test" / "low" / "new.flac", tone(350, rate=16000), 16000)
    save(tmp_path / "_background_noise_" / "tap.wav", tone(50, 3))
    shutil.copy(tmp_path / "train" / "low" / "0.wav", tmp_path / "test" / "low")
    data = load_data(tmp_path)
    assert (pitches(data.test), data.test.y.tolist(), len(data.noise)) == ([350], [1], 1)


def cut(path):
    save(path, np.random.default_rng(0).normal(0, 0.1, 20000)).write_bytes(path.read_bytes()[:9000])


@pytest.mark.parametrize(
    ("name", "make", "cause"),
    [
        ("bad.wav", lambda path: path.write_bytes(b""), "is empty"),
        ("bad.wav", lambda path: save(path, np.zeros(0)), "is empty"),
        ("bad.wav", lambda path: path.write_bytes(b"RIFF" + bytes(99)), "is damaged"),
        ("bad.wav", cut, "is cut short"),
        ("bad.flac", cut, "is damaged"),
        ("bad.wav", lambda path: save(path, np.zeros(4000)), "is silent"),
        ("bad.wav", lambda path: save(path, np.full(4000, 0.1), 44100), "is silent"),
        ("bad.wav", lambda path: save(path, np.array([0, np.nan]), subtype="FLOAT"), "is damaged"),
        ("bad.wav", lambda path: save(path, tone(300) * 32768, subtype="FLOAT"), "full scale is 1"),
        ("bad.wav", lambda path: save(path, np.zeros(limits.SOUND_SECONDS + 1), 1), "the limit is 3,600"),
    ],
)
def test_a_bad_file_gets_one_line_that_names_it(tmp_path, capfd, name, make, cause):
    make(clips(tmp_path, 3) / "low" / name)
    with pytest.raises(McugenError, match=f"{name} .*{cause}") as error:
        load_data(tmp_path)
    assert "\n" not in str(error.value) and capfd.readouterr() == ("", "")


def test_a_wav_file_from_a_pipe_is_whole(tmp_path):
    content = bytearray(save(tmp_path / "a.wav", tone(440)).read_bytes())
    content[4:8] = content[40:44] = b"\xff" * 4
    (tmp_path / "a.wav").write_bytes(content)
    assert len(read_sound(tmp_path / "a.wav", RATE)) == 2400
