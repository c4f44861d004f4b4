import array
import subprocess
import sys

import av
import numpy as np
import pytest
from bag_builder import START, Messages, compressed, hum, pieces

from selfnoise_common.errors import RecordingError
from selfnoise_common.messages import mp3, pcm
from selfnoise_common.messages.audio import AudioDecoder
from selfnoise_common.messages.settings import AudioSettings

make = Messages()


def play(decoder, chunks, period, jitter=0.0):
    delays = np.random.default_rng(0).exponential(jitter, len(chunks))
    arrivals = np.maximum.accumulate(START + period * np.arange(1, len(chunks) + 1) + delays)
    sounds = [
        sound for chunk, time in zip(chunks, arrivals, strict=True) for sound in decoder.feed(make.audio(chunk), time)
    ]
    return sounds + decoder.flush()


def joined(sounds):
    return np.concatenate([sound.samples for sound in sounds])


def lame_frames(samples, rate):
    """What audio_capture sends: LAME's frames, one a message, with no file header."""
    codec = av.AudioCodecContext.create("libmp3lame", "w")
    codec.sample_rate, codec.layout, codec.format, codec.bit_rate = rate, "mono", "fltp", 128_000
    frame = av.AudioFrame.from_ndarray(samples[None].astype(np.float32), "fltp", "mono")
    frame.sample_rate = rate
    return [bytes(packet) for packet in codec.encode(frame) + codec.encode(None)]


@pytest.mark.parametrize("name", pcm.FORMATS)
def test_pcm_with_info_cut_anywhere(name):
    frames = np.stack([hum(22050, 0.3, seed) for seed in range(3)], axis=1)
    decoder = AudioDecoder(AudioSettings(channel=2))
    decoder.describe(make.info(22050, 3, name))
    sounds = play(decoder, pieces(pcm.encode(frames.ravel(), name), 1001), 0.01)
    np.testing.assert_allclose(joined(sounds), frames[:, 2], atol=1 / 128)
    assert (sounds[0].rate, decoder.sample_format) == (22050, name)


@pytest.mark.parametrize(
    ("rate", "seeds", "name"),
    [
        (16000, [0], "S16LE"),
        (8000, [0], "S16LE"),
        (32000, [0], "S16LE"),
        (44100, [0], "S16LE"),
        (48000, [0], "S16LE"),
        (16000, [0, 1], "S16LE"),
        (48000, [0, 0], "S16LE"),
        (48000, [0, 1, 2, 3], "S16LE"),
        (16000, [0, 1, 2, 3, 4, 5], "S16LE"),
        (16000, [0], "F32LE"),
        (48000, [0, 1], "S32LE"),
        (48000, [0], "S24LE"),
        (16000, [0], "U8"),
    ],
)
def test_pcm_without_info_is_worked_out_and_that_is_said(rate, seeds, name):
    frames = np.stack([hum(rate, 3, seed) for seed in seeds], axis=1)
    data, decoder = pcm.encode(frames.ravel(), name), AudioDecoder()
    sounds = play(decoder, pieces(data, len(data) // 150), 0.02, jitter=0.004)
    assert {sound.rate for sound in sounds} == {rate}
    np.testing.assert_allclose(joined(sounds), frames[:, 0], atol=1 / 128)
    assert f"taking it as {rate} Hz" in decoder.findings()[0].message


def test_audio_that_comes_all_at_once_is_taken_as_the_drivers_default():
    decoder = AudioDecoder()
    sounds = play(decoder, pieces(pcm.encode(hum(16000, 1), "S16LE"), 640), 1e-4)
    assert (sounds[0].rate, len(joined(sounds))) == (16000, 16000)
    assert "does not confirm" in decoder.findings()[0].message


@pytest.mark.parametrize(("rate", "restart"), [(16000, False), (8000, True)])
def test_late_info_restarts_only_if_it_differs(rate, restart):
    decoder, chunks = AudioDecoder(), pieces(pcm.encode(hum(16000, 1), "S16LE"), 3200)
    play(decoder, chunks, 0.1)
    decoder.describe(make.info(rate))
    (sound,) = decoder.feed(make.audio(chunks[0]), START + 1.1)
    assert (sound.rate, sound.restart, decoder.findings()) == (rate, restart, [])


def test_a_guess_made_on_silence_is_made_again():
    chunks = [bytes(480)] * 100 + pieces(pcm.encode(hum(16000, 1), "S16LE"), 320)
    sounds = play(AudioDecoder(), chunks, 0.01)
    assert {sound.rate for sound in sounds if sound.samples.any()} == {16000}


@pytest.mark.parametrize("info", [None, make.info(coding="mp3"), make.info(coding="wave")])
@pytest.mark.parametrize("rate", [16000, 44100])
def test_mp3_is_decoded_whatever_the_info_says_and_keeps_its_time(info, rate):
    samples, decoder = hum(rate, 1), AudioDecoder()
    if info:
        decoder.describe(info)
    period = (576 if rate < 32000 else 1152) / rate
    sounds = play(decoder, lame_frames(samples, rate), period)
    start = round((START - sounds[0].time) * rate)
    error = joined(sounds)[start : start + rate] - samples
    assert sounds[0].rate == rate
    assert np.std(error) < 0.1 * np.std(samples)


@pytest.mark.parametrize(("skip", "size"), [(0, 4096), (777, 100), (1500, 1)])
def test_stereo_mp3_joined_mid_stream_and_cut_anywhere(skip, size):
    time = np.arange(48000) / 24000
    data = compressed(0.3 * np.sin(2 * np.pi * np.outer(time, [440, 1000])), 24000)
    samples = joined(play(AudioDecoder(AudioSettings(channel=1)), pieces(data[skip:], size), size / 8000))
    power = np.abs(np.fft.rfft(samples[-14400:-2400])) ** 2
    assert power[498:503].sum() > 0.99 * power.sum()


def test_a_driver_started_again_with_another_coding():
    samples = hum(16000, 1.44)
    plain = pieces(pcm.encode(samples, "S16LE"), 1152)
    sounds = play(AudioDecoder(), plain + lame_frames(samples, 16000) + plain, 0.036)
    assert np.abs(joined(sounds)).max() < 0.5
    np.testing.assert_allclose(sounds[-1].samples, samples[-576:], atol=1e-4)


@pytest.mark.parametrize(("container", "skip"), [("OGG", 0), ("OGG", 5001), ("FLAC", 0), ("FLAC", 5001)])
def test_other_compressed_data_is_refused(container, skip):
    with pytest.raises(RecordingError, match=r"compressed|only PCM and MP3"):
        play(AudioDecoder(), pieces(compressed(hum(16000, 4), 16000, container)[skip:], 500), 0.03)


def test_quiet_pcm_is_never_taken_for_mp3():
    random = np.random.default_rng(0)
    for level in [1, 30, 1000, 3000, 10000] * 20:
        assert mp3.find_stream(random.normal(0, level, 8000).astype("<i2").tobytes())[0] is None


@pytest.mark.parametrize(
    ("channel_map", "channel", "expected"), [((3, 5, 0, 2), -1, 2), ((0, 2, 1, 4), -1, 2), ((3, 5, 0, 2), 1, 1)]
)
def test_nao_gives_a_front_microphone_and_stamps_the_end(channel_map, channel, expected):
    message = make.nao(START, np.tile(np.arange(4, dtype=np.int16), (4800, 1)), channel_map)
    message.data, message.channel_map = array.array("h", message.data), bytes(channel_map)
    (sound,) = AudioDecoder(AudioSettings(channel=channel)).feed(message, 0)
    assert (sound.rate, sound.time) == (48000, START - 0.1)
    assert (sound.samples * 32768).tolist() == [expected] * 4800


@pytest.mark.parametrize(
    ("code", "half"),
    [(1, np.float32(0.5)), (2, np.int32(2**30)), (8, np.int16(2**14)), (16, np.int8(64)), (32, np.uint8(192))],
)
def test_mgonzs13_formats(code, half):
    (sound,) = AudioDecoder().feed(make.mgonzs13(START, np.full((512, 2), half), code), 0)
    assert (sound.time, sound.samples.tolist()) == (START, [0.5] * 512)


@pytest.mark.parametrize(
    ("stamps", "expected"),
    [
        ([0, 0, 0, 0], START + np.array([0, 0.25, 0.5, 0.75])),
        ([0, 0.25, 0.5, 0.75], [0, 0.25, 0.5, 0.75]),
        ([9, 0, 9.5, 9.5], [9, 9.25, 9.5, 9.75]),
    ],
)
def test_zero_and_repeated_stamps(stamps, expected):
    decoder, frames = AudioDecoder(), np.ones((4000, 1), np.int16)
    messages = [make.mgonzs13(stamp, frames, 8) for stamp in stamps]
    sounds = [sound for k, message in enumerate(messages, 1) for sound in decoder.feed(message, START + k / 4)]
    assert [sound.time for sound in sounds] == list(expected)
    assert not any(sound.restart for sound in sounds)


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (make.audio(bytes(2**22 + 1)), "limit is 4 MiB"),
        (make.mgonzs13(1, np.ones((9, 33), np.int16), 8), "33 channels"),
        (make.mgonzs13(1, np.ones((9, 1), np.int16), 8, rate=0), "rate of 0 Hz"),
        (make.mgonzs13(1, np.ones((9, 1), np.int16), 4), "format 4"),
    ],
)
def test_a_refused_message_leaves_the_decoder_working(message, cause):
    decoder = AudioDecoder()
    with pytest.raises(RecordingError, match=cause):
        decoder.feed(message, START)
    assert len(decoder.feed(make.mgonzs13(2, np.ones((9, 1), np.int16), 8), START)) == 1


def test_decoders_and_plain_readers_import_nothing_heavy():
    code = (
        "import sys, selfnoise_common.messages.audio, selfnoise_common.messages.motors, selfnoise_common.recordings;"
        "print({'av', 'rosbags', 'scipy', 'rclpy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
