"""A frozen model as a function from texts to vectors, whose results are stored and never computed twice."""

import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, get_args

import numpy as np
from jaxtyping import Bool, Int

from repbook.messages.errors import UserError
from repbook.pretrained import extraction
from repbook.pretrained.cache import Layers, Pack, Stored, check_memory, digest, entries, stack, stored_vectors
from repbook.pretrained.extraction import Pool, Pooling
from repbook.pretrained.finding import find
from repbook.pretrained.language_models import LanguageModel, longest_input
from repbook.pretrained.precision import Precision, accelerate, pick_precision
from repbook.pretrained.sentence_models import SentenceModel
from repbook.training.devices import pick_device

STEP = 2500
"""How many texts are computed and stored at a time. An interrupted run resumes from there."""

SOURCE_LENGTH = 50
"""The number of tokens to which chapter 4's source pads every text. Its pooling sums over the padding too."""


class Pooled(NamedTuple):
    """Every text's vector at every layer, each text's number of tokens, and whether it was cut."""

    layers: Layers
    tokens: Int[np.ndarray, " text"]
    truncated: Bool[np.ndarray, " text"]


class _Loaded(NamedTuple):
    """A model made ready. `length` is the longest allowed, and `whole` says that its last layer is reached."""

    tokenizer: Any
    sentences: SentenceModel | None
    network: Any
    length: int
    whole: bool
    may_pad: bool


@dataclass(frozen=True)
class Encoder:
    """A model, and how texts are fed to it. The arguments are those of `embed`."""

    model: LanguageModel
    max_length: int | None = None
    batch_size: int | None = None
    device: str = "auto"
    precision: Precision = "float32"
    last_layer: int | None = None
    prefix: str | None = None

    def with_random_weights(self, seed: int) -> "Encoder":
        """The same architecture and tokenizer, never trained."""
        return replace(self, model=self.model.with_random_weights(seed))

    def pooled(self, texts: Sequence[str], pooling: Pooling) -> Pooled:
        """The vectors under one pooling. For "source", every text is padded to the longest length allowed."""
        plain = recipe.plain if (recipe := self.model.recipe) else "mean"
        end = None if self.last_layer is None else self.last_layer + 1

        def wanted(names: Sequence[str]) -> list[str]:
            found = entries(names, pooling, plain if pooling == "output" else "")[:end]
            if missing := [name for name in found if name not in names]:
                raise UserError(f"{self.model.name} {_LACKS[missing[0].partition('/')[0]]}")
            if self.last_layer is not None and not 0 <= self.last_layer < len(found):
                raise self._no_such_layer(len(entries(names, pooling)) - 1)
            return found

        def check(pack: Pack) -> None:
            check_memory(len(texts), "texts", self.model.name, sum(pack[name].shape[1] for name in wanted([*pack])))

        stored = self.stored(texts, pooling == "source", check)
        return Pooled(stack([stored[name] for name in wanted(stored.names)]), stored["tokens"], stored["cut"])

    def stored(self, texts: Sequence[str], padded: bool = False, check: Callable[[Pack], None] | None = None) -> Stored:
        """What `compute` gives, from the store as far as it is there. `check` sees each pack that is new."""
        # Batch size and device are left out, as they change nothing but rounding.
        precision = pick_precision(self.precision, pick_device(self.device))
        recipe = {"model": self.model.fingerprint, "length": self.max_length, "precision": precision, "padded": padded}
        recipe["prefix"] = self.model.prefix if self.prefix is None else self.prefix
        recipes = [recipe | {"last layer": last} for last in dict.fromkeys([self.last_layer, None])]
        keys = [digest(text) for text in self._prefixed(texts)]
        return stored_vectors(keys, recipes, lambda rows: self.compute([texts[n] for n in rows], padded), STEP, check)

    def compute(self, texts: Sequence[str], padded: bool = False) -> Pack:
        """The vectors under each pooling that suits the model, and each text's "tokens", "cut" and "seconds"."""
        poolings, head = ({"source": extraction.padded_pool}, None) if padded else self._poolings
        started = time.monotonic()
        found = self.pool_layers(texts, poolings, padded, head)
        pack = {f"{name}/{layer}": own for name in poolings for layer, own in enumerate(found[name])}
        if head:
            pack[f"output/{len(found['mean']) - 1}"] = found["head"][0]
        seconds = np.full(len(texts), (time.monotonic() - started) / len(texts))
        return pack | {"tokens": found["tokens"], "cut": found["cut"], "seconds": seconds}

    def pool_layers(
        self, texts: Sequence[str], poolings: Mapping[str, Pool], padded: bool = False, head: Pool | None = None
    ) -> Pack:
        """One pass with poolings of your own, which is not stored: [layer, text, width] by name, "tokens" and "cut".

        A pooling takes states [text, token, width] and a mask [text, token], and treats each row by itself. If the
        texts are `padded`, it is to the longest length allowed. Otherwise it gets texts of one length at a time.
        A `head` takes the states of all layers at once, and its one vector for each text is under "head".
        """
        tokenizer, sentences, network, length, _, may_pad = self._loaded
        ids, cut = extraction.tokenise(self._prefixed(texts), sentences or tokenizer, length)
        padding = (tokenizer.pad_token_id or 0, length) if padded else None
        end = None if self.last_layer is None else self.last_layer + 1
        found = extraction.extract(ids, network, poolings, self.batch_size, padding, head, may_pad)
        return {name: own[:end] for name, own in found.items()} | {"tokens": np.array([*map(len, ids)]), "cut": cut}

    def _prefixed(self, texts: Sequence[str]) -> list[str]:
        if self.prefix is not None:
            return [self.prefix + text for text in texts]
        prefix = self.model.prefix
        given = ("query:", "passage:") if prefix == "query: " else prefix
        return [text if text.startswith(given) else prefix + text for text in texts]

    @cached_property
    def _loaded(self) -> _Loaded:
        device = pick_device(self.device)
        network: Any
        tokenizer, network = self.model.load()  # This refuses missing weights, which sentence-transformers makes up.
        limit, sentences = longest_input(tokenizer, network), None
        if self.model.recipe:
            network = None if self.model.random_seed is None else network  # Never hold two sets of trained weights.
            sentences = SentenceModel(self.model, self._prefixed([""])[0])
            network = network or sentences.network
            for step in sentences.steps:
                step.to(device)
        depth = network.to(device).config.get_text_config().num_hidden_layers
        last = depth if self.last_layer is None else self.last_layer
        if not 0 <= last <= depth:
            raise self._no_such_layer(depth)
        if last < depth:
            extraction.stop_at(network, last)
        may_pad = device.type != "cpu" and extraction.ignores_padding(network)
        accelerate(network, pick_precision(self.precision, device))
        length = min(self.max_length or (sentences.max_length if sentences else limit), limit)
        return _Loaded(tokenizer, sentences, network, length, last == depth, may_pad)

    @cached_property
    def _poolings(self) -> tuple[dict[str, Pool], Pool | None]:
        """The poolings that suit the model, and what gives its own vector at the last layer, if it has one."""
        from repbook.pretrained.loading import refusing

        network, sentences = self._loaded.network, self._loaded.sentences
        with refusing(self.model, "its modules do not turn a text into a vector ({})"):
            causal = extraction.is_causal(network)
            poolings = dict(extraction.CAUSAL_POOLINGS if causal else extraction.POOLINGS)
            if sentences is None:
                return poolings, None
            if sentences.skipped or sentences.recipe.modes not in ([["lasttoken"]] if causal else [["mean"], ["cls"]]):
                poolings["output"] = sentences.pool
            if not self._loaded.whole:
                return poolings, None
            states = extraction.trial_states(network)
            sentences.head(states, states.new_ones(states.shape[1:3]))
        return poolings, sentences.head

    def _no_such_layer(self, depth: int) -> UserError:
        return UserError(f"last_layer is {self.last_layer}, but {self.model.name} has layers 0 to {depth}.")


_LACKS = {
    "first": "reads from left to right, so its first token has seen nothing of a text. Use the pooling 'last'.",
    "last": "reads in both directions, so its last token has seen no more than any other. Use the pooling 'first'.",
}


def embed(
    texts: Iterable[str],
    model: str | Path | LanguageModel,
    pooling: Pooling = "output",
    *,
    max_length: int | None = None,
    batch_size: int | None = None,
    device: str = "auto",
    precision: Precision = "float32",
    last_layer: int | None = None,
    prefix: str | None = None,
) -> Layers:
    """A vector for each text at each layer of `model`, a hub id or a folder: [layers + 1, texts, width].

    Index 0 is the embedding layer. Texts keep their order and are not cleaned. Each one's vectors are stored, and read
    back when they are asked for again.

    Args:
        pooling: "output" follows a sentence-transformers model's files, so that the last layer is what its `encode`
            gives. For other models it is "mean", which averages a text's tokens, but for a decoder's first. An encoder
            also has "first", and a decoder "last". "source" repeats a slip that chapter 4 studies: it pads to
            `max_length`, or 50, and leaves the padding in the sum.
        max_length: Texts are cut at this many tokens, by default the model's own limit. The number cut is printed.
        batch_size: The most texts in a batch. By default that is 64 on a CPU, and on a GPU 16,384 tokens' worth.
        precision: "float32", "bfloat16", or "auto" for bfloat16 only where the device has units for it.
        last_layer: The layers after this one are neither computed nor returned.
        prefix: What goes before every text. By default it is the model's own prompt, or "query: " for E5.
    """
    if pooling not in get_args(Pooling):
        raise UserError(f"There is no pooling '{pooling}'. Use one of: {', '.join(get_args(Pooling))}.")
    if (batch_size is not None and batch_size < 1) or (max_length is not None and max_length < 3):
        raise UserError("batch_size must be at least 1, and max_length at least 3, which leaves room for one word.")
    if isinstance(texts, str | bytes) or not isinstance(texts, Iterable):
        raise UserError("embed takes a list of texts. Write [text] for one text, or read_texts(path).texts for a file.")
    listed = list(texts)
    if not listed:
        raise UserError("There are no texts to embed. Give at least one.")
    for index, text in enumerate(listed):
        if not isinstance(text, str):
            raise UserError(f"The text at index {index} is a {type(text).__name__}, not a string. Convert or drop it.")
    length = max_length or (SOURCE_LENGTH if pooling == "source" else None)
    encoder = Encoder(find(LanguageModel, model), length, batch_size, device, precision, last_layer, prefix)
    found = encoder.pooled(listed, pooling)
    if cut := int(found.truncated.sum()):
        print(f"{cut:,} of {len(listed):,} texts were truncated to {found.tokens.max()} tokens.", file=sys.stderr)
    return found.layers
