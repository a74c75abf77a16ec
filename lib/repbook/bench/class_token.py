"""Chapter 1's model, as its page writes it, beside the same model from torch's own layers."""

from collections.abc import Iterator

import torch
from jaxtyping import Float
from torch import Tensor, nn
from torchvision import transforms

from repbook.bench.timing import Benchmark
from repbook.bench.training import Baseline, noise_images, training_benchmarks
from repbook.edition.models import page_models
from repbook.training import Classify, Job, Recipe, Splits

BATCH, WIDTH = 128, 32


class BaselineClassifier(nn.Module):
    """The class-token arm without dropout. It has bare attention, since an encoder layer would be another model."""

    encoding: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.encoder = nn.Sequential(nn.Linear(49, WIDTH), nn.ReLU(), nn.Linear(WIDTH, WIDTH), nn.ReLU())
        self.class_token = nn.Parameter(torch.randn(WIDTH))
        self.attention = nn.MultiheadAttention(WIDTH, 4, batch_first=True)
        self.classifier = nn.Linear(WIDTH, 10)
        self.register_buffer("encoding", page_models("class-token").sinusoids(17, WIDTH))

    def forward(self, images: Float[Tensor, "image 1 28 28"]) -> Float[Tensor, "image label"]:
        patches = self.encoder(images.reshape(-1, 4, 7, 4, 7).transpose(2, 3).reshape(-1, 16, 49))
        tokens = torch.cat([self.class_token.expand(len(images), 1, -1), patches], dim=1) + self.encoding
        return self.classifier(self.attention(tokens, tokens, tokens, need_weights=False)[0][:, 0].relu())


def benchmarks(device: torch.device, small: bool) -> Iterator[Benchmark]:
    """Training the class-token arm at the source's batch size. Ours has dropout, which the baseline is spared."""
    page, data, steps = page_models("class-token"), noise_images(50 * BATCH, 1, 28), 2 if small else 50
    job = Job(Classify(page.Transformer, page.class_token, 10), Recipe(1, BATCH, 1e-4), Splits(data))
    usual = Baseline("nn.MultiheadAttention", BaselineClassifier, transforms.ToTensor())
    return training_benchmarks("class token", job, usual, device, steps)
