"""A device that computes on the CPU, under a GPU's rules.

Its tensors may not meet the CPU's, and do not turn into arrays. Whatever would make the host wait for a GPU is listed
in `WAITS`. A device cannot be taken out of torch again, so call `install` in a process of its own. It rests on an
experimental part of torch, that for backends written in Python.
"""

import pretend_cuda
import torch
from pretend_cuda import GENERATOR, now
from torch.utils import _device, backend_registration
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

NAME = "pretend"
WAITS = []

_aten = torch.ops.aten
_COPIES = {_aten.copy_, _aten._to_copy}
_INDEXING = {_aten.index, _aten.index_put, _aten.index_put_, _aten._index_put_impl_}
_READS = {_aten._local_scalar_dense, _aten.item, _aten.is_nonzero, _aten.nonzero, _aten._linalg_check_errors}


class OnDevice(torch.Tensor):
    """A tensor that says it is on the device. Its values are in `inner`."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, inner):
        layout = {"strides": inner.stride(), "storage_offset": inner.storage_offset(), "dtype": inner.dtype}
        outer = cls._make_wrapper_subclass(cls, inner.shape, device=f"{NAME}:0", **layout)
        outer.inner = inner
        return outer

    @classmethod
    def __torch_dispatch__(cls, operator, types, args=(), kwargs=None):
        return _apply(operator, args, kwargs or {})

    def __repr__(self):
        return f"OnDevice({self.inner})"

    def __getitem__(self, index):
        # torch would build a list's tensor on the device by a route that Python cannot serve.
        parts = index if isinstance(index, tuple) else (index,)
        return super().__getitem__(tuple(torch.tensor(part) if isinstance(part, list) else part for part in parts))

    def __deepcopy__(self, memo):
        return memo.setdefault(id(self), self.detach().clone().requires_grad_(self.requires_grad))

    def data_ptr(self):
        return self.inner.data_ptr()

    def tolist(self):
        return self.cpu().tolist()

    def numpy(self, *, force=False):
        if not force:
            raise TypeError(f"can't convert {NAME}:0 device type tensor to numpy. Use Tensor.cpu() first.")
        return self.detach().cpu().numpy()


class _EveryOperator(TorchDispatchMode):
    """Catches the operators that make a tensor on the device out of none."""

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        return _apply(operator, args, kwargs or {})


def _apply(operator, args, kwargs):
    family = operator.overloadpacket
    if family is _aten.to:  # In inference mode, torch does not break this up itself.
        with _EveryOperator():
            return operator.decompose(*args, **kwargs)
    tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
    from_device = any(isinstance(tensor, OnDevice) for tensor in tensors)
    to_device = torch.device(kwargs["device"]).type == NAME if kwargs.get("device") else from_device
    if not (from_device or to_device):
        return operator(*args, **kwargs)

    from_host = any(tensor.ndim and not isinstance(tensor, OnDevice) for tensor in tensors)
    may_cross = family in _COPIES or (family in _INDEXING and isinstance(args[0], OnDevice))
    if (from_host and from_device and not may_cross) or kwargs.get("generator"):
        raise RuntimeError(f"Expected all tensors to be on the same device, in {operator}")
    masked = family is _aten.index and any(tensor.dtype == torch.bool for tensor in tensors[1:])
    if from_host or not to_device or masked or family in _READS:
        WAITS.append(str(operator))
        pretend_cuda.wait()

    inner_args, inner_kwargs = tree_map_only(OnDevice, lambda tensor: tensor.inner, (args, kwargs))
    inner_kwargs |= {"device": "cpu"} if kwargs.get("device") else {}
    on_host = {id(tensor) for tensor in tensors if not isinstance(tensor, OnDevice)}
    result = pretend_cuda.launch(operator, inner_args, inner_kwargs, on_host)
    changed = {id(getattr(tensor, "inner", tensor)): tensor for tensor in tensors if operator._schema.is_mutable}

    def outside(inner):
        if (given := changed.get(id(inner))) is not None:
            if (given.shape, given.stride()) != (inner.shape, inner.stride()):
                given.data = OnDevice(inner)
            return given
        with torch.inference_mode(inner.is_inference()):
            return OnDevice(inner) if to_device else inner

    return tree_map_only(torch.Tensor, outside, result)


class _Backend(backend_registration._DummyBackendModule):
    """What `torch.cuda` is to CUDA."""

    Stream, CUDAGraph, stream = pretend_cuda.Stream, pretend_cuda.CUDAGraph, staticmethod(pretend_cuda.stream)
    default_generators = (GENERATOR,)

    def current_stream(self, device=None):
        return now.stream

    def manual_seed_all(self, seed):
        GENERATOR.state.manual_seed(seed)

    def get_rng_state(self, device=None):
        return GENERATOR.state.get_state()

    def set_rng_state(self, state, device=None):
        GENERATOR.state.set_state(state)

    def get_sync_debug_mode(self):
        return now.sync_mode

    def set_sync_debug_mode(self, mode):
        now.sync_mode = mode

    def mem_get_info(self, device):
        return now.free_memory, 100

    def memory_reserved(self, device):
        return 1

    def empty_cache(self):
        pass

    def get_amp_supported_dtype(self):
        return [torch.bfloat16]


def _through_the_host(constructor):
    def construct(data, *arguments, device=None, **options):
        made = constructor(data, *arguments, **options)
        return made if device is None else made.to(device)

    return construct


def install():
    """Register the device, and make it what repbook picks for any name but "cpu"."""
    backend_registration._setup_privateuseone_for_python_backend(NAME, _Backend())
    torch.__future__.set_swap_module_params_on_conversion(True)
    torch.autograd.set_multithreading_enabled(False)
    _device._device_constructors()  # torch lists them once, and must see its own.
    torch.tensor, torch.as_tensor = map(_through_the_host, (torch.tensor, torch.as_tensor))
    _EveryOperator().__enter__()
    now.stream = now.default_stream = pretend_cuda.Stream()

    from repbook.training import devices

    devices.pick_device = lambda name="auto": torch.device("cpu" if str(name) == "cpu" else f"{NAME}:0")
    devices.synchronise = lambda device: None
