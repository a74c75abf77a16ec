"""A GPU's route through a frozen model, on the pretend one: the CPU's vectors, from few shapes and with few waits."""

import os
import sys

import cloudpickle
import numpy as np
import pretend_gpu
import pytest
import torch
from joblib.externals import loky

pytestmark = pytest.mark.pretend_gpu

GPU = pretend_gpu.NAME
TEXTS = ["", *(f"{'the cat ' * (number % 23)}{number}" for number in range(150))]


@pytest.fixture(scope="module")
def on_gpu():
    """Call a function in a process that has the device. It must import repbook itself, after the device is there."""
    cloudpickle.register_pickle_by_value(sys.modules[__name__])
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", os.pathsep.join(sys.path))
        with loky.ProcessPoolExecutor(1, initializer=pretend_gpu.install) as process:
            yield lambda function: process.submit(_call, cloudpickle.dumps(function)).result()


def _call(pickled):
    cloudpickle.loads(pickled)()


def assert_same(compute):
    found, expected = compute(GPU), compute("cpu")
    assert found.keys() == expected.keys()
    for name in found.keys() - {"seconds"}:
        np.testing.assert_allclose(found[name], expected[name], rtol=1e-4, atol=1e-4, err_msg=name)


@pytest.mark.parametrize("architecture", ["bert", "roberta", "gpt2"])
def test_every_pooling_gives_the_cpu_s_vectors(on_gpu, architecture):
    @on_gpu
    def compare():
        from repbook.pretrained import Encoder, tiny_model

        model, unmasked = tiny_model(architecture, 2), {"largest": lambda states, _: states.amax(dim=1)}
        encoders = {device: Encoder(model, 40, 50, device) for device in (GPU, "cpu")}
        assert encoders[GPU]._loaded.may_pad
        assert_same(lambda device: encoders[device].compute(TEXTS[::2]))
        assert_same(lambda device: encoders[device].compute(TEXTS[::9], padded=True))
        assert_same(lambda device: encoders[device].pool_layers(TEXTS[::9], unmasked))


def test_a_sentence_model_s_modules_and_a_model_that_reads_its_padding(on_gpu, tmp_path):
    @on_gpu
    def compare():
        from sentence_transformers import SentenceTransformer
        from sentence_transformers.sentence_transformer import modules
        from transformers import ConvBertConfig, ConvBertModel

        from repbook.pretrained import Encoder, find_model, tiny_model

        tokenizer, network = tiny_model("bert", 1).load()
        sizes = {"hidden_size": 32, "embedding_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
        convolving = ConvBertModel(ConvBertConfig(vocab_size=len(tokenizer), **sizes, initializer_range=0.2))
        for name, own in {"plain": network, "convolving": convolving}.items():
            tokenizer.save_pretrained(tmp_path / name), own.save_pretrained(tmp_path / name)
        pooling = modules.Pooling(32, modules.Pooling.POOLING_MODES)
        parts = [modules.Transformer(str(tmp_path / "plain")), pooling, modules.Dense(32 * 6, 8)]
        SentenceTransformer(modules=parts, device="cpu").save(str(tmp_path / "sentences"), create_model_card=False)
        for model in map(find_model, (tmp_path / "sentences", tmp_path / "convolving")):
            assert_same(lambda device, model=model: Encoder(model, device=device).compute(TEXTS[:6]))


def test_many_texts_take_few_shapes_and_come_back_once(on_gpu):
    @on_gpu
    def count():
        from repbook.pretrained import Encoder, tiny_model

        encoder, shapes = Encoder(tiny_model("bert", 1), device=GPU), []
        encoder.compute(TEXTS[:1])
        encoder._loaded.network.embeddings.register_forward_hook(lambda *given: shapes.append(given[2].shape[:2]))
        pretend_gpu.WAITS.clear()
        lengths = encoder.compute(TEXTS * 16)["tokens"]
        assert len(set(lengths)) > 40 and len(shapes) <= 6 and np.prod(shapes, axis=1).sum() < 1.4 * lengths.sum()
        # Two copies go there and one for each pooling comes back. `transformers` looks at each batch's mask.
        assert sum("copy" in wait for wait in pretend_gpu.WAITS) == 4 and len(pretend_gpu.WAITS) <= 4 + len(shapes)


def test_images_are_pooled_there(on_gpu):
    @on_gpu
    def count():
        from repbook.pretrained import tiny_image_model
        from repbook.pretrained.image_encoder import ImageEncoder
        from repbook.pretrained.image_inputs import ImageList

        images = ImageList(np.random.default_rng(0).integers(256, size=(12, 3, 8, 8), dtype=np.uint8))
        model = tiny_image_model("dinov2_with_registers", 2)
        encoders = {device: ImageEncoder(model, device=device, batch_size=2) for device in (GPU, "cpu")}
        assert_same(lambda device: encoders[device].compute(images, range(12)))
        pretend_gpu.WAITS.clear()
        vectors = len(encoders[GPU].compute(images, range(12))) - 1
        assert len(pretend_gpu.WAITS) == 1 + 6 + vectors  # The places and six batches go there.


def test_a_network_of_one_s_own_is_pooled_there(on_gpu):
    @on_gpu
    def compare():
        from repbook.analysis import layers_of

        x, model = torch.randn(5, 3, 4, 4), torch.nn.Sequential(torch.nn.Conv2d(3, 4, 1), torch.nn.Flatten())
        model.append(torch.nn.Linear(64, 2))
        assert_same(lambda device: layers_of(model.to(device), x))
