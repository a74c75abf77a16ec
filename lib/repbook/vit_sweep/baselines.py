"""What the vision transformer is compared with: a Perceiver over single pixels, and a convolutional network."""

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor, nn

from repbook.vit_sweep.model import Block
from repbook.vit_sweep.tokenisers import SIDE, ConvolutionalStem, Images

BANDS = 7
PIXEL_FEATURES = 4 + 4 * BANDS


def pixel_positions() -> Float[Tensor, "pixel feature"]:
    """Sines and cosines of each pixel's row and column, from half a wave across the image to eight waves."""
    # Once `transformers` has loaded a model, `linspace` may no longer follow the default device by itself.
    places = torch.cartesian_prod(*[torch.linspace(0, 1, SIDE, device=torch.get_default_device())] * 2)
    angles = (places[:, :, None] * torch.pi * torch.logspace(0, 4, BANDS, base=2)).flatten(1)
    return torch.cat([angles.sin(), angles.cos()], dim=1)


class Perceiver(nn.Module):
    """A few learned latents read all 1,024 pixels by cross-attention, and only they are mixed (Jaegle et al., 2021).

    A pixel is its colour, a constant and `pixel_positions`. The keys and values are those features themselves: a
    linear map of either can be folded into the queries or the output, where it costs far less.
    """

    positions: Tensor

    def __init__(self, width: int, depth: int, latents: int, heads: int, classes: int = 10) -> None:
        super().__init__()
        self.register_buffer("positions", F.pad(pixel_positions(), (1, 0), value=1.0), persistent=False)
        self.latents = nn.Parameter(torch.randn(latents, width))
        self.query = nn.Linear(width, heads * PIXEL_FEATURES)
        self.output = nn.Linear(heads * PIXEL_FEATURES, width)
        self.blocks = nn.ModuleList(Block(width, 0.0, False) for _ in range(depth))
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, classes))

    def read(self, images: Images) -> Float[Tensor, "image latent width"]:
        """Each latent plus what its heads found. The cost is latents × pixels, and not pixels²."""
        pixels = torch.cat([images.flatten(2).mT, self.positions.expand(len(images), -1, -1)], dim=-1)[:, None]
        queries = self.query(self.latents).view(-1, PIXEL_FEATURES).expand(len(images), 1, -1, -1)
        found = F.scaled_dot_product_attention(queries, pixels, pixels, scale=1.0)
        return self.latents + self.output(found.reshape(len(images), len(self.latents), -1))

    def forward(self, images: Images) -> Float[Tensor, "image label"]:
        x = self.read(images)
        for block in self.blocks:
            x = block(x)
        return self.head(x.mean(dim=1))


class ConvolutionalNetwork(nn.Module):
    """The convolutional stem alone, averaged over the image. It has no attention."""

    def __init__(self, width: int, classes: int = 10) -> None:
        super().__init__()
        self.embed = ConvolutionalStem(width)
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, classes))

    def forward(self, images: Images) -> Float[Tensor, "image label"]:
        return self.head(self.embed(images).mean(dim=1))
