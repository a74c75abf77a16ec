"""The page's own poolings, applied to every layer of a model. Each text's vectors are stored."""

from collections.abc import Mapping, Sequence

from torch import Tensor

from repbook.layer_embeddings.words import is_decoder
from repbook.pretrained.cache import Pack, check_memory, digest, entries, stack, stored_vectors
from repbook.pretrained.encoder import STEP, Encoder, Pooled
from repbook.pretrained.extraction import Pool
from repbook.store.code import fingerprint


def pool_texts(encoder: Encoder, texts: Sequence[str], poolings: Mapping[str, Pool], name: str) -> Pooled:
    """The vectors under `poolings[name]`, a function of states [text, token, width] and a mask [text, token, 1].

    Texts are padded only for "source". The other poolings share one pass, and the store's key covers their code.
    """
    padded = name == "source"
    together = {each: pool for each, pool in poolings.items() if (each == "source") == padded}

    def compute(rows: list[int]) -> Pack:
        decoder = not padded and is_decoder(encoder.model)
        pools = {each: _adapted(pool, decoder) for each, pool in together.items()}
        found = encoder.pool_layers([texts[row] for row in rows], pools, padded)
        check_memory(len(texts), "texts", encoder.model.name, found[name][:, 0].size)
        pack = {f"{each}/{layer}": vectors for each in pools for layer, vectors in enumerate(found[each])}
        return pack | {"tokens": found["tokens"], "cut": found["cut"]}

    recipe = {"model": encoder.model.fingerprint, "length": encoder.max_length, "prefix": encoder.model.prefix}
    recipe["poolings"] = fingerprint(together).digest
    recipes = [recipe | {"last layer": last} for last in dict.fromkeys([encoder.last_layer, None])]
    stored = stored_vectors([digest(text) for text in texts], recipes, compute, STEP)
    layers = entries(stored.names, name)[: None if encoder.last_layer is None else encoder.last_layer + 1]
    return Pooled(stack([stored[layer] for layer in layers]), stored["tokens"], stored["cut"])


def _adapted(pool: Pool, decoder: bool) -> Pool:
    """A decoder's tokens are given last to first, so that "first" is the one that has seen the whole text.

    Its own first token has seen nothing and has a huge state, so it is left out of any text that has another.
    """

    def adapted(states: Tensor, mask: Tensor) -> Tensor:
        if decoder and mask.shape[1] > 1:
            states, mask = states[:, 1:].flip(1), mask[:, 1:]
        return pool(states, mask[..., None])

    return adapted
