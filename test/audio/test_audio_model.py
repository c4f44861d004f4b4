import numpy as np
import pytest

from egonoise_node.model import SHIPPED_NETWORK, AudioModel, load_model, shipped_network
from selfnoise_common.errors import ModelError
from selfnoise_common.model_file import ModelFile


def test_the_shipped_network_is_small_and_has_heard_no_real_robot():
    assert SHIPPED_NETWORK.stat().st_size < 3e6
    assert load_model(SHIPPED_NETWORK).provenance["noise"] == "simulated"


def test_a_model_comes_back_as_it_was_saved(tmp_path):
    AudioModel(network=shipped_network(), provenance={"by": "test"}).save(tmp_path / "model")
    model = load_model(tmp_path / "model")
    assert (model.method, model.robot, model.provenance) == ("default", None, {"by": "test"})
    for name, layer in shipped_network().layers.items():
        np.testing.assert_array_equal(model.network.layers[name], layer)


@pytest.mark.parametrize(
    ("description", "tensors", "cause"),
    [
        ({"method": "magic"}, {}, "method"),
        ({"method": "paper"}, {}, "part 'paper'"),
        ({"frames": {"rate": 8000}}, {}, "frames"),
        ({"network": {"architecture": "other"}}, {}, "other"),
        ({"network": 3}, {}, "part 'network'"),
        ({"robot": {}}, {}, "usable"),
        ({}, {"network/mix": None}, "mix"),
        ({}, {"network/mix": np.zeros((3, 3), np.float32)}, "mix"),
        ({}, {"network/decide": np.full((4, 17), 1e30, np.float32)}, "absurd"),
    ],
)
def test_a_damaged_model_is_refused_with_its_cause(tmp_path, description, tensors, cause):
    good = ModelFile.load(SHIPPED_NETWORK, "audio")
    tensors = {name: tensor for name, tensor in (good.tensors | tensors).items() if tensor is not None}
    ModelFile("audio", good.description | description, tensors).save(tmp_path / "model")
    with pytest.raises(ModelError, match=cause):
        load_model(tmp_path / "model")
