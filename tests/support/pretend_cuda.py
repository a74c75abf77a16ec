"""CUDA's streams, generator and graphs, for the pretend GPU. All of this works on the CPU tensors behind its own.

Work is done at once, but a stream is busy for a while after it, and may not read what another has written unless it
has waited for that one. A graph repeats the operators that it recorded, on the same memory, and nothing else.
"""

import warnings
from collections import Counter
from contextlib import contextmanager

import torch
from torch.utils._pytree import tree_leaves, tree_map_only


class Stream:
    def __init__(self, device=None):
        self.device, self.busy = torch.device("pretend:0"), 0
        self.knows = Counter()  # How much of each stream's work is sure to be done before this one's next operator.

    def wait_stream(self, other):
        self.knows |= other.knows

    def synchronize(self):
        now.host_knows |= self.knows
        self.busy = 0

    def query(self):
        self.busy -= 1
        if self.busy < 0:
            self.synchronize()
            return True
        return False


class Generator:
    """Its state is an object, which `graphsafe_set_state` shares and `clone_state` copies."""

    def __init__(self, state=None):
        self.state = state or torch.Generator()

    def clone_state(self):
        return Generator(torch.Generator().set_state(self.state.get_state()))

    def graphsafe_get_state(self):
        return Generator(self.state)

    def graphsafe_set_state(self, other):
        self.state = other.state


class CUDAGraph:
    replays = 0

    def capture_begin(self):
        if now.stream is now.default_stream:
            raise RuntimeError("CUDA graphs must be captured on a non-default stream.")
        self.operators, self.before, self.state = [], {}, GENERATOR.state
        self.random, now.graph = self.state.get_state(), self

    def capture_end(self):
        """A real recording computes nothing, so all that this one changed is put back."""
        for storage, content in self.before.values():
            storage.copy_(content)
        self.state.set_state(self.random)
        now.graph = None

    def replay(self):
        CUDAGraph.replays += 1
        with torch._C._DisableTorchDispatch():
            for operator, given, results in self.operators:
                args, kwargs = tree_map_only(torch.Tensor, torch.detach, given)
                inputs = set(map(_address, _tensors(given)))
                for kept, new in zip(results, _tensors(_run(operator, args, kwargs, self.state)), strict=True):
                    if _address(kept) not in inputs:
                        kept.copy_(new)
                        now.writers[_address(kept)] = now.stream, now.stream.knows[now.stream]


class _Now:
    def __init__(self):
        self.graph, self.sync_mode, self.free_memory = None, "default", 100
        self.host_knows, self.writers, self.stream, self.default_stream = Counter(), {}, None, None


now, GENERATOR = _Now(), Generator()


def launch(operator, args, kwargs, on_host):
    """Run an operator on the current stream. `on_host` has the ids of those of its tensors that are the host's."""
    for tensor in _tensors((args, kwargs)):
        if id(tensor) in on_host:  # It may lie where a tensor of the device once did.
            now.writers.pop(_address(tensor), None)
    if now.graph is None:
        return _run(operator, args, kwargs, GENERATOR.state)
    for tensor in _tensors((args, kwargs)):
        if _address(tensor) not in now.graph.before:
            now.graph.before[_address(tensor)] = tensor.untyped_storage(), tensor.untyped_storage().clone()
    # A number that the host holds, even in a tensor, is part of the kernel's launch.
    given = tree_map_only(torch.Tensor, lambda x: x.clone() if id(x) in on_host else x.detach(), (args, kwargs))
    result = _run(operator, args, kwargs, now.graph.state)
    now.graph.operators.append((operator, given, [tensor.detach() for tensor in _tensors(result)]))
    return result


def wait():
    """The host waits for the current stream."""
    if now.graph is not None:
        raise RuntimeError("CUDA error: operation not permitted when stream is capturing")
    if now.sync_mode == "warn":
        warnings.warn("called a synchronizing CUDA operation", stacklevel=1)
    now.stream.synchronize()


@contextmanager
def stream(chosen):
    usual, now.stream = now.stream, chosen
    try:
        yield
    finally:
        now.stream = usual


def _run(operator, args, kwargs, generator):
    current, inputs = now.stream, set(map(_address, _tensors((args, kwargs))))
    if not operator.is_view:
        for writer, time in filter(None, map(now.writers.get, inputs)):
            if max(current.knows[writer], now.host_knows[writer]) < time:
                raise RuntimeError(f"{operator} reads what another stream may not have written yet")
    if seeded := torch.Tag.nondeterministic_seeded in operator.tags:
        usual = torch.get_rng_state()
        torch.set_rng_state(generator.get_state())
    result = operator(*args, **kwargs)
    if seeded:
        generator.set_state(torch.get_rng_state())
        torch.set_rng_state(usual)
    current.knows[current] += 1
    current.busy = 2
    changed = [own for own, about in zip(args, operator._schema.arguments, strict=False) if about.is_write]
    written = set(map(_address, _tensors(result))) - inputs | set(map(_address, _tensors(changed)))
    now.writers |= dict.fromkeys(written - {0}, (current, current.knows[current]))
    return result


def _tensors(tree):
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


def _address(tensor):
    return tensor.untyped_storage().data_ptr()
