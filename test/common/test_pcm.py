import io

import numpy as np
import pytest
import soundfile

from selfnoise_common.messages import pcm


@pytest.mark.parametrize("name", sorted(pcm.FORMATS.keys() - {"U16LE", "S24_32LE"}))
def test_decoding_agrees_with_libsndfile(name):
    file, subtype = io.BytesIO(), pcm.FORMATS[name].subtype
    options = {"format": "RAW", "subtype": subtype, "endian": "BIG" if name.endswith("BE") else "LITTLE"}
    soundfile.write(file, np.random.default_rng(0).uniform(-1, 1, (50, 3)), 16000, **options)
    expected, _ = soundfile.read(io.BytesIO(file.getvalue()), channels=3, samplerate=16000, **options)
    np.testing.assert_allclose(pcm.decode(file.getvalue(), name, 3, 1), expected[:, 1], atol=1e-7)


@pytest.mark.parametrize("name", pcm.FORMATS)
def test_encoding_is_the_inverse_and_clips(name):
    samples = np.array([-1, -0.5, 0, 0.25, 3, -3], np.float32)
    expected = np.clip(samples, -1, 1) if pcm.FORMATS[name].bits else samples
    np.testing.assert_allclose(pcm.decode(pcm.encode(samples, name), name), expected, atol=1 / 128)


def test_formats_that_libsndfile_lacks():
    assert pcm.decode(bytes([0, 0, 0, 0xC0]), "U16LE").tolist() == [-1, 0.5]
    assert pcm.decode(bytes([0, 0, 0xC0, 0xFF, 0, 0, 0x40, 0]), "S24_32LE").tolist() == [-0.5, 0.5]
