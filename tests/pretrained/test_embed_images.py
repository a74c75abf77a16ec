"""Image embeddings, against `transformers` used directly."""

import numpy as np
import pytest
import torch
import transformers
from PIL import Image

from repbook.messages.errors import UserError
from repbook.pretrained import (
    IMAGE_POOLINGS,
    cache,
    default_image_models,
    embed,
    embed_images,
    find_image_model,
    image_encoder,
    image_tokens,
    model_files,
    tiny_image_model,
    tiny_model,
)

PIXELS = np.random.default_rng(0).integers(0, 256, (5, 3, 30, 40), dtype=np.uint8)
PICTURES = [Image.fromarray(image.transpose(1, 2, 0)) for image in PIXELS]
VIT = tiny_image_model("vit", 2)
REAL = {
    "google/vit-base-patch16-224": 1,
    "facebook/dinov2-small": 1,
    "facebook/dinov2-with-registers-small": 5,
    "microsoft/resnet-50": 0,
}
"""Each model, and how many tokens come before its patches."""


def save(folder, *parts):
    for part in parts:
        part.save_pretrained(folder)
    return folder


def hidden_states(folder, pictures=PICTURES, processing=None, **options):
    pixels = transformers.AutoImageProcessor.from_pretrained(folder)(pictures, return_tensors="pt", **processing or {})
    model = transformers.AutoModel.from_pretrained(folder)
    with torch.no_grad():
        states = getattr(model, "vision_model", model)(**pixels, output_hidden_states=True, **options).hidden_states
    return [layer.numpy() for layer in states]


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, atol=1e-4 * np.abs(expected).max())


@pytest.mark.parametrize(("architecture", "leading"), [("vit", 1), ("dinov2", 1), ("dinov2_with_registers", 5)])
def test_each_pooling_reads_its_own_tokens(tmp_path, architecture, leading):
    folder = save(tmp_path, *tiny_image_model(architecture, 2).load())
    states = np.stack(hidden_states(folder))
    patches = states[:, :, leading:]
    ours = {pooling: embed_images(PIXELS, folder, pooling, batch_size=2) for pooling in IMAGE_POOLINGS}
    assert patches.shape == (3, 5, 16, 32)
    assert_close(ours["class_token"], states[:, :, 0])
    assert_close(ours["mean_pooling"], patches.mean(axis=2))
    assert_close(ours["first_patch"], patches[:, :, 0])
    chosen = np.abs(patches[0] - ours["random_patch"][0][:, None]).sum(axis=-1).argmin(axis=1)
    assert_close(ours["random_patch"], patches[:, range(5), chosen])
    assert len(set(chosen)) > 1
    batches = list(image_tokens(PIXELS, folder, batch_size=2))
    assert_close(torch.cat([torch.stack(batch.patches) for batch in batches], dim=1).flatten(2, 3), patches)


def test_random_patches_cover_the_image_and_follow_the_seed():
    copies = PIXELS[[0] * 120]
    copies[:, 0, 0, 0] = range(120)  # The place is drawn from the image.
    drawn = embed_images(copies, VIT, "random_patch", batch_size=64)
    patches = next(image_tokens(copies[:1], VIT)).patches[0].flatten(0, 2).numpy()
    assert len(set(np.abs(drawn[0][:, None] - patches).sum(axis=-1).argmin(axis=1))) == 16
    assert_close(embed_images(copies[:9], VIT, "random_patch", batch_size=4), drawn[:, :9])
    assert not np.allclose(embed_images(copies[:9], VIT, "random_patch", seed=1), drawn[:, :9], atol=0.1)


def test_a_resnet_s_narrow_stages_are_filled_with_zeros(store, tmp_path):
    folder = save(tmp_path / "model", *tiny_image_model("resnet").load())
    with pytest.raises(UserError, match="has no class token"):
        embed_images(PIXELS, folder, "class_token")
    means, corners = embed_images(PIXELS, folder), embed_images(PIXELS, folder, "first_patch")
    assert means.shape == (5, 5, 32)
    for mean, corner, maps in zip(means, corners, hidden_states(folder), strict=True):
        width = maps.shape[1]
        assert_close(mean[:, :width], maps.mean(axis=(2, 3)))
        assert_close(corner[:, :width], maps[:, :, 0, 0])
        assert not mean[:, width:].any()
    with pytest.raises(UserError, match="has no class token"):
        embed_images(PIXELS, folder, "first")


def test_a_size_keeps_the_crop_s_proportion_and_interpolates_positions(tmp_path):
    processor = transformers.BitImageProcessor(size={"shortest_edge": 80}, crop_size=64)
    folder = save(tmp_path, processor, VIT.load()[1])
    processing = {"size": {"shortest_edge": 40}, "crop_size": 32}
    states = np.stack(hidden_states(folder, processing=processing, interpolate_pos_encoding=True))
    assert states.shape[2] == 5
    assert_close(embed_images(PIXELS, folder, size=32), states[:, :, 1:].mean(axis=2))


def test_the_classifier_reads_the_last_class_token():
    processor, model = VIT.load(head=True)
    class_token, _ = next(image_tokens(PIXELS, VIT))
    expected = model(**processor(PICTURES, return_tensors="pt")).logits.numpy()
    assert_close(model.classifier(model.vit.layernorm(class_token[-1])), expected)


@pytest.mark.parametrize("architecture", ["vit", "dinov2", "resnet"])
def test_the_output_is_what_the_model_s_own_classifier_reads(tmp_path, architecture):
    processor, model = tiny_image_model(architecture, 2).load(head=True)
    read = []
    model.classifier.register_forward_pre_hook(lambda _, inputs: read.append(inputs[0].flatten(1)))
    model(**processor(PICTURES, return_tensors="pt"))
    assert_close(embed_images(PIXELS, save(tmp_path, processor, model), "output")[-1], read[0][:, :32].numpy())


@pytest.mark.parametrize("architecture", ["test_resnet", "test_vit", "mixer_s32_224"])
def test_a_timm_model_gives_timm_s_features(tmp_path, architecture):
    import timm
    from timm.models._hub import save_for_hf

    model = timm.create_model(architecture).eval().requires_grad_(False)
    save_for_hf(model, str(tmp_path), safe_serialization=True)
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    features = model.forward_features(torch.stack([transform(picture) for picture in PICTURES]))
    expected = model.forward_head(features, pre_logits=True).numpy()
    assert_close(embed_images(PIXELS, tmp_path, "output")[-1, :, : expected.shape[1]], expected)


def test_a_timm_vit_has_an_embedding_layer_a_class_token_and_any_size(tmp_path):
    import timm
    from timm.models._hub import save_for_hf

    sizes = {"embed_dim": 8, "depth": 2, "num_heads": 2, "reg_tokens": 2}
    model = timm.create_model("test_vit", **sizes, class_token=True).eval().requires_grad_(False)
    save_for_hf(model, str(tmp_path), model_args=sizes | {"class_token": True}, safe_serialization=True)
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    states = [model._pos_embed(model.patch_embed(torch.stack([transform(picture) for picture in PICTURES])))]
    for block in model.blocks:
        states.append(block(states[-1]))
    assert_close(embed_images(PIXELS, tmp_path), np.stack(states)[:, :, 3:].mean(axis=2))
    assert_close(embed_images(PIXELS, tmp_path, "class_token"), np.stack(states)[:, :, 0])
    assert next(image_tokens(PIXELS, tmp_path, size=32)).patches[0].shape == (5, 2, 2, 8)


def untrained(folder, kind, side=32, **sizes):
    sizes = sizes or {"hidden_size": 8, "num_hidden_layers": 2, "num_attention_heads": 2, "patch_size": 8}
    model = transformers.AutoModel.from_config(transformers.AutoConfig.for_model(kind, image_size=side, **sizes)).eval()
    processor = transformers.ViTImageProcessor(size=np.max(side).item())
    return save(folder, model, processor), model.requires_grad_(False), processor(PICTURES, return_tensors="pt")


@pytest.mark.parametrize(("kind", "side"), [("hiera", (32, 32)), ("swin", 32)])
def test_a_stage_keeps_its_channels_whichever_axis_they_are_on(tmp_path, kind, side):
    sizes = {"embed_dim": 8, "depths": [1, 1], "num_heads": [1, 1]}  # The first grid is 8 × 8, with 8 channels.
    own = {"num_query_pool": 1, "masked_unit_attention": [True, False]} if kind == "hiera" else {"window_size": 4}
    folder, model, pixels = untrained(tmp_path, kind, side, **sizes | own)
    states = model(**pixels, output_hidden_states=True).hidden_states
    for vectors, layer in zip(embed_images(PIXELS, folder), states, strict=True):
        assert_close(vectors[:, : layer.shape[2]], layer.mean(dim=1).numpy())


def test_without_a_class_token_or_a_pooler_the_output_is_the_mean(tmp_path):
    folder, model, pixels = untrained(tmp_path, "ijepa")
    assert_close(embed_images(PIXELS, folder, "output")[-1], model(**pixels).last_hidden_state.mean(dim=1).numpy())


def test_a_masked_autoencoder_sees_every_patch_in_its_place(tmp_path):
    folder, model, pixels = untrained(tmp_path, "vit_mae")
    model.config.mask_ratio = 0.0
    found = model(**pixels, output_hidden_states=True)
    patches = torch.stack(found.hidden_states)[:, :, 1:]
    assert_close(embed_images(PIXELS, folder), patches.mean(dim=2).numpy())
    assert_close(embed_images(PIXELS, folder, "first_patch"), patches[:, range(5), found.ids_restore[:, 0]].numpy())


def test_deep_and_transparent_images_are_read_alike_from_a_path_and_from_pillow(tmp_path):
    dim, drawing = PIXELS[0, 0].astype(np.uint16), np.full((30, 40, 4), 255, np.uint8)
    dim[0, 0], drawing[:, :20, 3] = 255, 0
    paths = [tmp_path / f"{name}.png" for name in ("dim", "bright", "drawing")]
    for path, values in zip(paths, (dim, 257 * dim, drawing), strict=True):
        Image.fromarray(values).save(path)
    shown = np.stack([(dim / 257).round(), dim, drawing[..., 3]]).astype(np.uint8)[:, None]
    for images in (paths, [*map(Image.open, paths)]):
        assert np.array_equal(embed_images(images, VIT), embed_images(shown, VIT))


def test_every_form_of_an_image_gives_the_same_vectors(tmp_path):
    paths = [tmp_path / f"{index}.png" for index in range(5)]
    for picture, path in zip(PICTURES, paths, strict=True):
        picture.save(path)
    expected = embed_images(PIXELS, VIT)
    for images in (torch.from_numpy(PIXELS), iter(PICTURES), paths, [PIXELS[0], PICTURES[1], *map(str, paths[2:])]):
        assert_close(embed_images(images, VIT), expected)
    grey = Image.fromarray(PIXELS[0, 0])
    assert_close(embed_images(PIXELS[:1, :1], VIT), embed_images([grey.convert("RGB")], VIT))
    grey.resize((3, 3)).save(paths[0])
    assert not np.allclose(embed_images(paths, VIT)[:, 0], expected[:, 0], atol=0.01)


def test_one_pass_stores_every_pooling(store, monkeypatch):
    mean, first = embed_images(PIXELS, VIT, "mean"), embed_images(PIXELS, VIT, "first")
    monkeypatch.setattr(image_encoder, "image_reader", lambda *_: pytest.fail("it was computed again"))
    stored = {pooling: embed_images(PIXELS, VIT, pooling) for pooling in IMAGE_POOLINGS}
    assert np.array_equal(stored["mean_pooling"], mean) and np.array_equal(stored["class_token"], first)


@pytest.mark.parametrize("architecture", ["vit", "dinov2_with_registers", "resnet"])
def test_bfloat16_is_close_and_stored_apart(architecture):
    model = tiny_image_model(architecture, 2)
    exact, rough = embed_images(PIXELS, model), embed_images(PIXELS, model, precision="bfloat16")
    assert rough.dtype == np.float32 and 0 < np.linalg.norm(rough - exact) < 0.02 * np.linalg.norm(exact)


@pytest.mark.parametrize(
    ("images", "options", "message"),
    [
        (PICTURES[0], {}, "list of images"),
        (PIXELS[:, 0], {}, "no channel axis"),
        ([], {}, "no images"),
        ([PIXELS[0], None], {}, "index 1 is a NoneType"),
        (PIXELS / 255, {}, "holds float64"),
        (PIXELS.transpose(0, 2, 3, 1), {}, r"shape \[30, 40, 3\]"),
        ([PICTURES[0], "absent.png"], {}, "index 1 .*'absent.png' cannot be read"),
        ([__file__], {}, "index 0 .* not an image"),
        (PIXELS, {"pooling": "max"}, "no pooling 'max'"),
        (PIXELS, {"precision": "half"}, "no precision 'half'"),
        (PIXELS, {"size": 40}, "multiple of 16"),
        (PIXELS, {"batch_size": 0}, "at least 1"),
        (PIXELS, {}, "Give at most 2 images"),
    ],
)
def test_bad_input_is_refused(store, monkeypatch, images, options, message):
    monkeypatch.setattr(cache, "MOST_BYTES", 1000)
    with pytest.raises(UserError, match=message):
        embed_images(images, VIT, **options)


def test_a_model_of_the_wrong_kind_is_named(tmp_path):
    bert = tiny_model("bert", 1)
    with pytest.raises(UserError, match=r"'tiny-bert' .* reads texts, not images"):
        embed_images(PIXELS, bert)
    with pytest.raises(UserError, match="no image processor"):
        embed_images(PIXELS, save(tmp_path / "bert", *bert.load()))
    with pytest.raises(UserError, match="does not turn images into"):
        embed_images(PIXELS, save(tmp_path / "bert", VIT.load()[0]))
    with pytest.raises(UserError, match="no tokenizer"):
        embed(["a text"], save(tmp_path / "vit", *VIT.load()))
    with pytest.raises(UserError, match="without a classifier"):
        find_image_model(tmp_path / "vit").load(head=True)


def test_smoke_stands_in_a_model_of_each_architecture():
    models, missing = default_image_models(list(REAL), "smoke")
    names = [model.name for model in models.values()]
    assert names == ["tiny-vit", "tiny-dinov2", "tiny-dinov2_with_registers", "tiny-resnet"] and not missing


@pytest.mark.parametrize(("name", "leading"), REAL.items())
def test_a_real_model(name, leading):
    if not (folder := model_files.downloaded(name)):
        pytest.skip(f"{name} has not been downloaded")
    ours = embed_images(PIXELS[:1], name)
    for vectors, layer in zip(ours, hidden_states(folder, PICTURES[:1]), strict=True):
        expected = layer[:, leading:].mean(axis=1) if leading else layer.mean(axis=(2, 3))
        assert_close(vectors[:, : expected.shape[1]], expected)
    assert find_image_model(name).source.revision == folder.name
