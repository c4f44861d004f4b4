import json

import numpy as np
import pytest
import safetensors.numpy

from selfnoise_common.errors import ModelError
from selfnoise_common.model_file import ModelFile

MODEL = ModelFile("gyro", {"note": "é"}, {"weights": np.arange(6.0).reshape(2, 3).T})


def test_a_model_comes_back_whole(tmp_path):
    MODEL.save(tmp_path / "model")
    loaded = ModelFile.load(tmp_path / "model", "gyro")
    assert loaded.description == MODEL.description
    np.testing.assert_array_equal(loaded.tensors["weights"], MODEL.tensors["weights"])


def test_a_model_cut_anywhere_is_refused(tmp_path):
    MODEL.save(path := tmp_path / "model")
    whole = path.read_bytes()
    for length in range(0, len(whole), 7):
        path.write_bytes(whole[:length])
        with pytest.raises(ModelError, match="damaged"):
            ModelFile.load(path, "gyro")


@pytest.mark.parametrize(
    ("header", "value", "cause"),
    [
        (None, 0, "not a selfnoise model"),
        ({"format_version": 2, "kind": "gyro", "description": {}}, 0, "format version 2"),
        ({"format_version": 1, "kind": "audio", "description": {}}, 0, "kind 'audio'"),
        ({"format_version": 1, "kind": "gyro", "description": {}}, np.nan, "not finite"),
    ],
)
def test_the_cause_is_named(tmp_path, header, value, cause):
    metadata = header and {"selfnoise": json.dumps(header)}
    safetensors.numpy.save_file({"weights": np.full(2, value, float)}, tmp_path / "model", metadata)
    with pytest.raises(ModelError, match=cause):
        ModelFile.load(tmp_path / "model", "gyro")
