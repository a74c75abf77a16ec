import numpy as np
import pytest
import torch
from torch import nn

from repbook.analysis import layers_of
from repbook.messages.errors import UserError
from repbook.pretrained import embed, tiny_model


def test_each_layer_is_read_before_the_next_changes_it_and_the_model_is_left_as_it_was():
    model = nn.Sequential(nn.Conv2d(1, 4, 3), nn.ReLU(inplace=True), nn.BatchNorm2d(4), nn.Flatten(), nn.Linear(36, 2))
    model[1].eval()
    x = torch.randn(7, 1, 5, 5)
    found = layers_of(model, x.double().numpy(), batch_size=3)
    assert [module.training for module in model] == [True, False, True, True, True]
    assert not any(module._forward_hooks for module in model.modules()) and not model[2].running_mean.any()
    with torch.no_grad():
        assert found["0"] == pytest.approx(model[0](x).mean(dim=(2, 3)).numpy(), abs=1e-5)
        assert found["4"] == pytest.approx(model.eval()(x).numpy(), abs=1e-5)
    assert [vectors.shape[1] for vectors in found.values()] == [4, 4, 4, 36, 2]


def test_a_transformer_s_blocks_are_pooled_without_the_padding():
    texts, source = ["a cat", "the dog ran to the park"], tiny_model("bert", 2)
    tokenizer, model = source.load()
    found = layers_of(model, tokenizer(texts, padding=True, return_tensors="pt"))
    assert list(found) == ["embeddings", "encoder.layer.0", "encoder.layer.1", "pooler"]
    assert np.stack(list(found.values())[:3]) == pytest.approx(embed(texts, source), abs=1e-5)


def test_a_signal_keeps_its_channels_and_an_unknown_layer_is_named():
    model, x = nn.Sequential(nn.Conv1d(2, 6, 3), nn.Tanh()), torch.randn(4, 2, 20)
    assert layers_of(model, x, ["1"])["1"].shape == (4, 6)
    with pytest.raises(UserError, match="no layer 'head'"):
        layers_of(model, x, ["head"])


class Calling(nn.Module):
    """A model of some layers, and of a function of them and the inputs."""

    def __init__(self, function, **layers):
        super().__init__()
        self.function = function
        for name, layer in layers.items():
            self.add_module(name, layer)

    def forward(self, *arguments, **inputs):
        return self.function(self, *arguments, **inputs)


@pytest.mark.parametrize("length", [2, 3, 4, 8])
def test_items_are_not_mixed_when_the_steps_come_first(length):
    model = Calling(lambda own, x: own.rnn(x.transpose(0, 1))[0].mean(dim=0).squeeze(), rnn=nn.LSTM(3, 8))
    x = torch.randn(9, length, 3)
    assert layers_of(model, x, batch_size=4)["rnn"] == pytest.approx(model(x).detach().numpy(), abs=1e-5)


@pytest.mark.parametrize("fixed", [False, True])
@pytest.mark.parametrize("order", [(0, 1, 2, 3), (0, 2, 3, 1), (2, 1, 0, 3)])
def test_the_channels_are_found_where_every_axis_has_one_size(order, fixed):
    block = Calling(lambda own, x: own.conv(x).relu().permute(order), conv=nn.Conv2d(4, 4, 1))
    model = Calling(lambda own, x: own.block(x + torch.zeros(4, 4) if fixed else x), block=block)
    x = torch.randn(4, 4, 4, 4)
    expected = block.conv(x).relu().mean(dim=(2, 3)).detach().numpy()
    assert layers_of(model, x)["block"] == pytest.approx(expected, abs=1e-5)


def test_a_swin_of_one_fixed_size_keeps_its_channels():
    import timm

    sizes = {"img_size": 32, "window_size": 4, "embed_dim": 8, "depths": (1, 1), "num_heads": (1, 1)}
    model, x = timm.create_model("swin_tiny_patch4_window7_224", **sizes).eval(), torch.randn(3, 3, 32, 32)
    expected = model.layers[0](model.patch_embed(x)).mean(dim=(1, 2)).detach().numpy()
    assert layers_of(model, x)["layers.0"] == pytest.approx(expected, abs=1e-5)


def test_a_model_that_adapts_itself_to_a_trial_is_put_back():
    def forward(own, x):
        own.window = min(own.window, x.shape[1])
        return own.linear(x[:, : own.window])

    model, x = Calling(forward, linear=nn.Linear(3, 5)), torch.randn(4, 8, 3)
    model.window = 6
    expected = model(x).mean(dim=1).detach().numpy()
    assert layers_of(model, x)["linear"] == pytest.approx(expected, abs=1e-5) and model.window == 6


def test_where_no_trial_tells_pool_is_asked_for(capsys):
    model, x = nn.Sequential(nn.Linear(3, 16), nn.Unflatten(1, (4, 4))), torch.randn(5, 3)
    with pytest.raises(UserError, match="Give `pool`"):
        layers_of(model, x, ["1"])
    assert list(layers_of(model, x)) == ["0"] and "Give `pool`" in capsys.readouterr().err
    found = layers_of(model, x, pool=lambda output: output[:, 1])
    assert np.array_equal(found["1"], found["0"][:, 4:8])


def test_a_layer_that_is_called_twice_has_two_entries_also_once_it_is_compiled():
    layers = {"first": nn.Linear(4, 8), "relu": nn.ReLU(), "second": nn.Linear(8, 6)}
    model, x = Calling(lambda own, x: own.relu(own.second(own.relu(own.first(x)))), **layers).eval(), torch.randn(1, 4)
    found = layers_of(model, x)
    assert list(found) == ["first", "relu", "second", "relu (2)"]
    assert np.array_equal(found["relu"], found["first"].clip(0)) and found["relu (2)"].shape == (1, 6)
    compiled, x = torch.compile(model, backend="eager"), torch.randn(2, 4)
    with torch.no_grad():
        expected = compiled(x).numpy()
    assert layers_of(compiled, x)["_orig_mod.relu (2)"] == pytest.approx(expected, abs=1e-6)


def test_torch_s_encoder_with_a_padding_mask():
    def forward(own, input_ids, attention_mask):
        return own.body(own.words(input_ids), src_key_padding_mask=attention_mask == 0)

    body = nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2, 8, batch_first=True), 2)
    model, ids = Calling(forward, words=nn.Embedding(20, 8), body=body).eval(), torch.randint(20, (3, 6))
    inputs = {"input_ids": ids, "attention_mask": torch.arange(6) < torch.tensor([[6], [2], [4]])}
    alone = model.body(model.words(ids[1:2, :2])).mean(dim=1).detach().numpy()
    assert layers_of(model, inputs)["body.layers.1"][1:2] == pytest.approx(alone, abs=1e-5)
    assert torch.backends.mha.get_fastpath_enabled()


def test_padding_that_cannot_be_told_from_the_tokens_is_not_averaged_in():
    layers = {"words": nn.Embedding(20, 8), "conv": nn.Conv1d(8, 5, 2)}
    model = Calling(lambda own, input_ids, attention_mask: own.conv(own.words(input_ids).mT), **layers)
    inputs = {"input_ids": torch.randint(20, (2, 6)), "attention_mask": torch.arange(6) < torch.tensor([[6], [2]])}
    with pytest.raises(UserError, match="which positions are padding, in: conv"):
        layers_of(model, inputs, ["conv"])


@pytest.mark.parametrize("side", ["right", "left"])
def test_a_decoder_is_pooled_as_embed_pools_it(side):
    texts, source = ["a cat", "the dog ran to the park", "cat"], tiny_model("gpt2", 2)
    tokenizer, model = source.load()
    tokenizer.pad_token = "[PAD]"
    inputs = dict(tokenizer(texts, padding=True, padding_side=side, return_tensors="pt"))
    inputs["position_ids"] = (inputs["attention_mask"].cumsum(dim=1) - 1).clamp(min=0)
    found = layers_of(model, inputs, ["drop", "h.0", "ln_f"])
    assert np.stack([*found.values()]) == pytest.approx(embed(texts, source), abs=1e-5)
