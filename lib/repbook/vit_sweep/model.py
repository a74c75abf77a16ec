"""A vision transformer (Dosovitskiy et al., 2021) for 32×32 images, with a switch for each variant of it."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor, nn

from repbook.layers import attention, dropout
from repbook.messages.errors import UserError
from repbook.vit_sweep.tokenisers import ConvolutionalStem, Images, PatchEmbedding, Tokens

HEADS = 8


class Dropout(nn.Dropout):
    """`nn.Dropout`, with quicker random numbers on a CPU."""

    def forward(self, x: Tensor) -> Tensor:
        return dropout(x, self.p, self.training)


class SelfAttention(nn.Module):
    """Eight heads of `head_size` dimensions."""

    def __init__(self, width: int, head_size: int, dropout: float) -> None:
        super().__init__()
        self.head_size, self.dropout = head_size, dropout
        self.project = nn.Linear(width, 3 * HEADS * head_size)
        self.output = nn.Linear(HEADS * head_size, width)

    def split(self, x: Tokens) -> list[Float[Tensor, "image head token size"]]:
        """Every head's queries, keys and values."""
        return [part.unflatten(-1, (HEADS, -1)).transpose(1, 2) for part in self.project(x).chunk(3, dim=-1)]

    def weights(self, x: Tokens) -> Float[Tensor, "image head query key"]:
        """softmax(QKᵀ/√size): how much each token reads from each other."""
        query, key, _ = self.split(x)
        return (query @ key.mT / self.head_size**0.5).softmax(dim=-1)

    def forward(self, x: Tokens, first_only: bool = False) -> Tokens:
        rate = self.dropout if self.training else 0.0
        if first_only:
            return self._first(x, rate)
        query, key, value = self.split(x)
        return self.output(attention(query, key, value, dropout_p=rate).transpose(1, 2).flatten(2))

    def _first(self, x: Tokens, rate: float) -> Float[Tensor, "image 1 width"]:
        """The first token's output. As q·Ky = Kᵀq·y and Σ aVy = V Σ ay, no key or value is computed."""
        to_query, to_key, to_value = self.project.weight.view(3, HEADS, self.head_size, -1)
        query_bias, _, value_bias = self.project.bias.chunk(3)  # Softmax ignores what the keys' bias adds.
        query = F.linear(x[:, 0], to_query.flatten(0, 1), query_bias).unflatten(1, (HEADS, -1))
        probes = torch.einsum("ihs,hsw->ihw", query / self.head_size**0.5, to_key)
        weights = dropout((probes @ x.mT).softmax(dim=-1), rate)
        bias = value_bias.view(HEADS, -1)
        if rate:  # The weights no longer sum to 1.
            bias = bias * weights.sum(dim=-1, keepdim=True)
        return self.output((torch.einsum("ihw,hsw->ihs", weights @ x, to_value) + bias).flatten(1))[:, None]


class Block(nn.Module):
    """A pre-norm block: x + attention(norm(x)), then x + MLP(norm(x)).

    With `as_source`, each head is as wide as the model, a GELU follows the MLP's second layer too, and the first skip
    carries the normalised input.
    """

    def __init__(self, width: int, dropout: float, as_source: bool) -> None:
        super().__init__()
        self.as_source = as_source
        self.attention_norm, self.mlp_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.attention = SelfAttention(width, width if as_source else width // HEADS, dropout)
        last = nn.GELU() if as_source else nn.Identity()
        self.mlp = nn.Sequential(
            *(nn.Linear(width, 2 * width), nn.GELU(), Dropout(dropout)),
            *(nn.Linear(2 * width, width), last, Dropout(dropout)),
        )

    def forward(self, x: Tokens, first_only: bool = False) -> Tokens:
        normalised = self.attention_norm(x)
        skip = normalised if self.as_source else x
        x = (skip[:, :1] if first_only else skip) + self.attention(normalised, first_only)
        return x + self.mlp(self.mlp_norm(x))


class Activations(NamedTuple):
    """Every block's attention, and the tokens after the last block. The class token comes first."""

    attention: Float[Tensor, "block image head query key"]
    tokens: Tokens


class VisionTransformer(nn.Module):
    """Embed the patches, put a class token in front, add learned positions, mix, and classify the class token.

    With `as_source` the blocks are the source's, and the head is width → 2 × width → classes with no norm before it.
    `stem` makes the tokens by convolutions, and `pooling` classifies their mean and has no class token. The positions
    start as noise with the standard deviation `position_scale`.
    """

    def __init__(
        self,
        width: int,
        stride: int,
        depth: int = 6,
        classes: int = 10,
        dropout: float = 0.0,
        as_source: bool = False,
        *,
        stem: bool = False,
        pooling: bool = False,
        position_scale: float = 0.02,
    ) -> None:
        super().__init__()
        if not as_source and width % HEADS:
            raise UserError(f"A width of {width} cannot be shared among {HEADS} heads. Use a multiple of {HEADS}.")
        self.pooling = pooling
        self.embed = ConvolutionalStem(width) if stem else PatchEmbedding(width, stride)
        self.class_token = nn.Parameter(torch.zeros(0 if pooling else 1, width))
        self.positions = nn.Parameter(position_scale * torch.randn(len(self.class_token) + self.embed.side**2, width))
        self.blocks = nn.ModuleList(Block(width, dropout, as_source) for _ in range(depth))
        wide = nn.Linear(width, 2 * width), nn.GELU(), Dropout(dropout), nn.Linear(2 * width, classes)
        self.head = nn.Sequential(*(wide if as_source else (nn.LayerNorm(width), nn.Linear(width, classes))))

    def tokens(self, images: Images) -> Tokens:
        """What the first block is given."""
        return torch.cat([self.class_token.expand(len(images), -1, -1), self.embed(images)], dim=1) + self.positions

    def forward(self, images: Images) -> Float[Tensor, "image label"]:
        """Class logits. If the head reads only the class token, the last block computes no other."""
        x = self.tokens(images)
        for block in self.blocks:
            x = block(x, first_only=block is self.blocks[-1] and not self.pooling)
        return self.head(x.mean(dim=1))

    def activations(self, images: Images) -> Activations:
        """Run every token through every block, and keep the attention weights."""
        x, weights = self.tokens(images), []
        block: Block
        for block in self.blocks:  # type: ignore[assignment]
            weights.append(block.attention.weights(block.attention_norm(x)))
            x = block(x)
        return Activations(torch.stack(weights), x)
