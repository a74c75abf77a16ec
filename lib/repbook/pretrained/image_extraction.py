"""One pass of a frozen model over images, giving every layer's tokens."""

import inspect
import threading
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from jaxtyping import Float
from PIL import Image
from torch import Tensor

from repbook.pretrained.axes import Batch, find_axes
from repbook.pretrained.extraction import stop_at
from repbook.pretrained.image_models import ImageModel
from repbook.pretrained.precision import Precision, accelerate

if TYPE_CHECKING:
    from transformers import PreTrainedModel


Forward = Callable[[Float[Tensor, "image channel height width"]], tuple[list[Tensor], Tensor | None]]
"""Gives every layer's states and then the final ones, and the pooler's vector. With no pooler, the final states are
those after the model's last norm."""


class ImageTokens(NamedTuple):
    """One batch's tokens at every layer, as float32 tensors. Index 0 is the embedding layer.

    `class_token` is [layers + 1, images, width], or None for a model that has none. `patches` is a tuple with a tensor
    [images, rows, columns, width] for each layer. Registers are in neither. A convolutional network's patches are the
    positions of its feature map, whose size and width differ from stage to stage.
    """

    class_token: Float[Tensor, "layer image width"] | None
    patches: tuple[Float[Tensor, "image row column width"], ...]


def image_reader(
    model: ImageModel, size: int | None, precision: Precision, device: torch.device, last_layer: int | None = None
) -> Callable[[Iterable[Tensor]], tuple[ImageTokens, Tensor]]:
    """Load a model, and give a function from a batch of images to their tokens and the model's own output.

    Both stay on the device. With `last_layer`, later layers are dropped if they can be, which spoils the output.
    """
    from repbook.pretrained.loading import refusing

    processor, network = model.load(device, size=size)

    def prepared(picture: Tensor) -> Tensor:
        if hasattr(processor, "val_transforms"):  # timm's steps are written for Pillow's images.
            return processor(Image.fromarray(picture.permute(1, 2, 0).numpy()))["pixel_values"]
        return processor(picture, return_tensors="pt", input_data_format="channels_first")["pixel_values"]

    def batched(pictures: Iterable[Tensor]) -> Tensor:
        # One at a time, since a batch of photographs at their full size could fill the memory.
        return torch.cat([prepared(picture) for picture in pictures]).to(device)

    with refusing(model, "it does not turn images into grids of patches ({}). Give a ViT or a convolutional network"):
        forward = _forward(network)
        trial = batched(torch.full((3, 32, width), shade, dtype=torch.uint8) for width, shade in ((32, 0), (48, 255)))
        if last_layer is not None:
            stop_at(network, last_layer, lambda _: forward(trial[:1])[0][:-1])
        tokens_of = _layout(network, forward, trial)
        accelerate(network, precision)
    return lambda pictures: tokens_of(batched(pictures))


def _forward(model: "PreTrainedModel") -> Forward:
    # DINOv2 always fits its positions to the image. ViT does so only when asked, and changes nothing at its own size.
    asks = "interpolate_pos_encoding" in inspect.signature(model.forward).parameters
    if masks := model.config.model_type == "vit_mae":  # Left alone, it shuffles its patches and drops most of them.
        model.config.mask_ratio = 0.0
    # timm's own states of a transformer lack the embedding layer and the class token, so its blocks are watched.
    seen, blocks = threading.local(), list(getattr(getattr(model, "timm_model", None), "blocks", ()))
    for block in blocks:
        block.register_forward_hook(
            lambda _, given, output: seen.states.extend([output] if seen.states else [given[0], output])
        )

    @torch.no_grad()
    def forward(pixels: Tensor) -> tuple[list[Tensor], Tensor | None]:
        options: dict[str, Any] = {"interpolate_pos_encoding": True} if asks else {}
        if masks:
            count = (pixels.shape[2] // model.config.patch_size) * (pixels.shape[3] // model.config.patch_size)
            options["noise"] = torch.arange(count, device=pixels.device).expand(len(pixels), -1)
        seen.states = []
        found = model(pixels, output_hidden_states=True, **options)
        states = seen.states
        if len(states) != len(blocks) + 1 or len({getattr(layer, "shape", id(layer)) for layer in states}) != 1:
            states = found.get("reshaped_hidden_states") or found.hidden_states
        output = found.get("pooler_output")
        return [own.float() for own in (*states, found.last_hidden_state if output is None else states[-1])], output

    return forward


def _layout(
    model: "PreTrainedModel", forward: Forward, trial: Tensor
) -> Callable[[Tensor], tuple[ImageTokens, Tensor]]:
    """Find out where a model keeps its patches, from two `trial` images that differ everywhere."""

    def run(batch: Batch, keep: Callable[[str, Tensor], object]) -> None:
        for number, layer in enumerate(forward(batch["pixels"])[0]):
            keep(str(number), layer)

    axes = find_axes(model, run, {"pixels": trial[:1]})
    states = forward(trial)[0]
    for number, layer in enumerate(states):
        if str(number) not in axes or axes[str(number)].width is None:
            if not number or layer.shape != states[number - 1].shape:
                raise ValueError(f"no trial showed which axis of layer {number} is its width")
            axes[str(number)] = axes[str(number - 1)]  # A block that mixes tokens, and adds the result to its input.
    before = after = 0
    if (embedded := axes["0"].arranged(states[0])).ndim == 3:
        # In the embedding layer, the class token and the registers are the tokens that do not depend on the image.
        varies = (~torch.isclose(*embedded).all(dim=1)).tolist()
        before, after = varies.index(True), varies[::-1].index(True)
    # A timm model may have registers in front and no class token.
    has_class_token = before and getattr(getattr(model, "timm_model", None), "cls_token", ...) is not None

    def grid(layer: Tensor) -> Tensor:
        if layer.ndim == 4:
            return layer
        patches = layer[:, before : layer.shape[1] - after]
        return patches.unflatten(1, (round((patches.shape[1] * trial.shape[2] / trial.shape[3]) ** 0.5), -1))

    def arranged(states: list[Tensor], output: Tensor | None) -> tuple[ImageTokens, Tensor]:
        *layers, last = (axes[str(number)].arranged(layer) for number, layer in enumerate(states))
        first = torch.stack([layer[:, 0] for layer in layers]) if has_class_token else None
        if output is None:
            output = last.flatten(1, -2).mean(dim=1) if first is None else last[:, 0]
        return ImageTokens(first, tuple(map(grid, layers))), output.flatten(1).float()

    arranged(states, None)
    return lambda pixels: arranged(*forward(pixels))
