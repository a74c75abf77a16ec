from contextlib import contextmanager
from dataclasses import dataclass, replace
from types import SimpleNamespace

import pytest
import torch
import toy

from repbook.messages.errors import UserError
from repbook.pretrained.precision import accelerate
from repbook.training import Execution, devices, train
from repbook.training.devices import pick_device
from repbook.training.execution import allow_tf32, onednn_keeps_float32
from repbook.training.stepping import Stepper

pytestmark = pytest.mark.usefixtures("store")
CPU, STEADY = torch.device("cpu"), toy.job(task=toy.Toy(dropout=0))


def cuda(test):
    return pytest.mark.cuda(pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")(test))


def pretend_gpus(monkeypatch, capabilities, built="sm_75 sm_80 sm_90a sm_120 compute_120"):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: bool(capabilities))
    monkeypatch.setattr(torch.cuda, "device_count", lambda: len(capabilities))
    monkeypatch.setattr(torch.cuda, "get_device_capability", capabilities.__getitem__)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda index: "Pretend GPU")
    monkeypatch.setattr(torch.cuda, "get_arch_list", built.split)


@dataclass(frozen=True)
class Sized(toy.Toy):
    cost: float = 1e7
    hidden: int = 2048

    def build(self):
        return torch.nn.Sequential(torch.nn.Linear(4, self.hidden), torch.nn.Linear(self.hidden, 2))

    def flops(self):
        return self.cost


def weights_after(steps, execution, device=CPU):
    stepper = Stepper(STEADY, device, execution)
    for _ in range(steps):
        stepper.advance()
    return {name: value.cpu() for name, value in stepper.model.state_dict().items()}


@pytest.mark.parametrize(("has_cuda", "has_mps", "chosen"), [(1, 1, "cuda"), (0, 1, "mps"), (0, 0, "cpu")])
def test_auto_prefers_cuda_then_mps(monkeypatch, has_cuda, has_mps, chosen):
    pretend_gpus(monkeypatch, [(8, 6)] * has_cuda)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: has_mps)
    assert pick_device().type == chosen


def test_cuda_without_a_gpu_is_a_clear_error(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(UserError, match=r"device=cuda was asked for.*Use device=cpu"):
        train(toy.job(), "cuda")


@pytest.mark.parametrize(
    ("capabilities", "chosen"),
    [
        ([(6, 1)], "cpu"),
        ([(7, 0)], "cpu"),
        ([(7, 5)], "cuda"),
        ([(8, 9), (9, 0)], "cuda"),
        ([(10, 0)], "cpu"),  # Machine code does not carry over to another major version,
        ([(13, 0)], "cuda"),  # but PTX does.
        ([(5, 2), (8, 6)], "cuda:1"),
    ],
)
def test_auto_passes_over_a_gpu_without_kernels_and_says_why_once(monkeypatch, capsys, capabilities, chosen):
    pretend_gpus(monkeypatch, capabilities)
    devices._say_once.cache_clear()
    assert [str(pick_device()), str(pick_device())] == [chosen, chosen]
    assert capsys.readouterr().err.count("has compute capability {}.{}".format(*capabilities[0])) == (chosen != "cuda")


def test_asking_for_a_gpu_without_kernels_is_a_clear_error(monkeypatch):
    pretend_gpus(monkeypatch, [(6, 1)])
    with pytest.raises(UserError, match=r"capability 6.1, and torch .* only for 7.5, 8.0, 9.0, 12.0. Use device=auto"):
        pick_device("cuda")
    pretend_gpus(monkeypatch, [(6, 1)], built="gfx90a gfx1100")
    assert pick_device("cuda").type == "cuda"


@pytest.mark.parametrize("tf32", [False, True])
def test_tf32_is_one_choice_for_products_and_convolutions_and_is_put_back(tf32):
    with allow_tf32(tf32):
        assert (torch.backends.cuda.matmul.allow_tf32, torch.backends.cudnn.allow_tf32) == (tf32, tf32)
    assert (torch.backends.cuda.matmul.allow_tf32, torch.backends.cudnn.allow_tf32) == (False, True)


@pytest.mark.parametrize(
    ("unit", "sizes", "execution", "precision"),
    [
        ("avx512_bf16", {}, {}, "bfloat16"),
        ("amx_bf16", {}, {}, "bfloat16"),
        ("avx2", {}, {}, "float32"),
        ("avx512_bf16", {"cost": 1e5}, {}, "float32"),
        ("avx512_bf16", {"hidden": 64}, {}, "float32"),
        ("avx512_bf16", {}, {"micro_batch": 1}, "float32"),
        ("avx512_bf16", {}, {"precision": "float32"}, "float32"),
        ("avx2", {"hidden": 64}, {"precision": "bfloat16"}, "bfloat16"),
    ],
)
def test_a_cpu_uses_bfloat16_only_with_the_units_and_a_large_model(monkeypatch, unit, sizes, execution, precision):
    onednn_keeps_float32()  # It remembers its answer, which must be the real CPU's.
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {unit: True}, raising=False)
    monkeypatch.setattr(torch.backends.mkldnn, "is_available", lambda: True)
    stepper = Stepper(toy.job(task=Sized(**sizes)), CPU, Execution(**execution))
    kinds = set()
    stepper.model[0].register_forward_hook(lambda layer, inputs, output: kinds.add(output.dtype))
    stepper.advance()
    assert (stepper.precision, kinds) == (precision, {getattr(torch, precision)})


def test_a_large_model_s_float32_products_are_float32_whichever_library_computes_them():
    stepper, errors = Stepper(toy.job(task=Sized()), CPU, Execution(precision="float32")), []
    a, b = torch.randn(2, 300, 300)
    stepper.model.register_forward_hook(lambda *_: errors.append((a @ b - a.double() @ b.double()).abs().max()))
    stepper.advance()
    assert errors[0] < 1e-3 and torch.get_float32_matmul_precision() == "highest"


def allocate_too_much(*_):
    torch.empty(2**60, dtype=torch.uint8)


def exhaust_cuda(*_):
    raise torch.OutOfMemoryError("CUDA ran dry")


def exhaust_cuda_while_compiling(*_):
    try:
        exhaust_cuda()
    except RuntimeError:
        raise RuntimeError("the backend failed") from None


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("loss", [allocate_too_much, exhaust_cuda, exhaust_cuda_while_compiling])
def test_a_lack_of_memory_is_reported_as_that_with_the_remedy(monkeypatch, capsys, loss, compiled):
    monkeypatch.setattr(torch, "compile", lambda function: function)
    monkeypatch.setattr(toy.Toy, "loss", loss)
    with pytest.raises(UserError, match=r"ran out of memory.*REPBOOK_MICRO_BATCH"):
        train(toy.job(), "cpu", Execution(compile=compiled))
    assert "compile" not in capsys.readouterr().err


def test_accumulating_uneven_pieces_gives_the_whole_batch_s_steps():
    torch.testing.assert_close(
        weights_after(9, Execution(micro_batch=5)), weights_after(9, Execution()), atol=1e-4, rtol=0
    )


def test_bfloat16_changes_the_rounding_and_not_the_weights_type():
    rough, exact = weights_after(2, Execution(precision="bfloat16")), weights_after(2, Execution())
    assert not torch.equal(rough["0.weight"], exact["0.weight"])
    torch.testing.assert_close(rough, exact, atol=0.05, rtol=0)


def test_without_a_compiler_training_goes_on_uncompiled(capsys, monkeypatch, tmp_path):
    from torch._inductor import config

    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path))
    with config.patch({"cpp.cxx": (str(tmp_path / "no-such-compiler"),)}):
        fallen_back = weights_after(3, Execution(compile=True))
    assert "trains without it" in capsys.readouterr().err
    torch.testing.assert_close(fallen_back, weights_after(3, Execution()), atol=0, rtol=0)


def test_a_sweep_of_more_than_eight_shapes_is_compiled_throughout(monkeypatch):
    graphs, compile = [], torch.compile
    monkeypatch.setattr(torch, "compile", lambda loss: compile(loss, backend=lambda g, _: graphs.append(g) or g))

    @dataclass(frozen=True)
    class Deep(toy.Toy):
        depth: int = 1

        def build(self):
            return torch.nn.Sequential(*(torch.nn.Linear(4, 4) for _ in range(self.depth)))

        def loss(self, model, batch):
            return model(batch["x"]).square().mean()

    for depth in range(1, 11):
        Stepper(toy.job(task=Deep(depth=depth), optimiser="adamw"), CPU, Execution(compile=True)).advance()
    assert len(graphs) == 10


def test_bfloat16_is_asked_of_the_gpu_that_was_chosen(monkeypatch):
    current = [0]

    @contextmanager
    def choose(device):
        current.append(device.index)
        yield
        current.pop()

    monkeypatch.setattr(torch.cuda, "device", choose)
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda including_emulation: current[-1] == 1)
    assert [devices.multiplies_bfloat16(torch.device("cuda", index)) for index in (0, 1)] == [False, True]


def test_a_pretrained_model_s_float32_convolution_does_not_use_tf32_on_a_gpu():
    seen, model = [], torch.nn.Conv2d(1, 1, 1)
    model.forward = lambda images: seen.append(torch.backends.cudnn.allow_tf32)
    model.parameters = lambda: iter([SimpleNamespace(device=torch.device("cuda"))])
    accelerate(model, "float32")
    model(None)
    assert seen == [False] and torch.backends.cudnn.allow_tf32


@cuda
def test_cuda_learns_in_mixed_precision():
    record = train(replace(STEADY, recipe=replace(STEADY.recipe, epochs=30)), "cuda").record
    assert record.hardware == torch.cuda.get_device_name() and record.curve["train/loss"][-1] < 0.35


@cuda
def test_a_cuda_step_does_not_synchronise():
    stepper = Stepper(toy.job(sam=0.05, clip=1), torch.device("cuda"), Execution())
    stepper.advance()
    torch.cuda.set_sync_debug_mode("error")
    try:
        stepper.advance()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert stepper.step == 2


@cuda
@pytest.mark.parametrize("names", [("cuda", "cpu"), ("cpu", "cuda")])
def test_a_checkpoint_moves_between_devices(names):
    first, second = (Stepper(STEADY, torch.device(name), Execution(precision="float32")) for name in names)
    first.advance()
    second.restore({name: value.cpu().clone() for name, value in first.state().items()}, first.step)
    first.advance(), second.advance()
    torch.cuda.synchronize()
    torch.testing.assert_close(first.model.cpu().state_dict(), second.model.cpu().state_dict(), atol=2e-3, rtol=0)
