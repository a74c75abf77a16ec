from dataclasses import replace
from itertools import pairwise
from types import SimpleNamespace
from unittest import mock

import pytest
import torch
import torch.nn.functional as F
from pages import made_up, runs_of

from repbook.bench.training import noise_images
from repbook.data import Source, load_images
from repbook.messages.errors import UserError
from repbook.training import Splits, shifted, train
from repbook.vit_sweep import SOURCE_ACCURACIES, Settings, photos_to_probe, published_source_records, right_answers
from repbook.vit_sweep.patches import FLOOR, whitening

DATA = Splits(noise_images(2000, 3, 32), noise_images(10, 3, 32), noise_images(10, 3, 32))


def jobs(**parameters):
    """The jobs that the page asks for, on images of noise, by their arm's name. Nothing is trained."""
    images = SimpleNamespace(source=Source("noise", "real", ""), splits=lambda *_: DATA)
    with mock.patch("repbook.data.load_images", lambda *_: images):
        runs = runs_of("vit-sweep", made_up(), **parameters)
    found = {}
    for run in runs:
        found.setdefault(run.job.label.rpartition(", seed")[0], []).append(run.job)
    return found


@pytest.fixture(scope="module")
def published():
    return jobs(profile="published", source_cells=(), epochs=72)  # As many steps as 3 epochs of CIFAR-10 have.


def test_whitened_patches_are_uncorrelated():
    torch.manual_seed(0)
    images = 30 * F.avg_pool2d(torch.randn(300, 3, 33, 33), 2, stride=1)
    patches = F.unfold(images, 4, stride=4).mT.flatten(0, 1) @ whitening(images, 4)
    torch.testing.assert_close(patches.T.cov(), torch.eye(48), atol=FLOOR, rtol=0)


@pytest.mark.parametrize("profile", ["smoke", "quick"])
def test_only_smoke_colours_the_photographs(profile):
    images = load_images("cifar10", "smoke")
    _, unseen = photos_to_probe(images, Settings.resolve(profile=profile, probe_images=20))
    assert (unseen.pixels == images.test.pixels[:20]).all() == (profile == "quick")


def test_every_shift_is_a_window_of_its_own_image():
    torch.manual_seed(0)
    padded = torch.arange(200 * 25.0).view(200, 1, 5, 5)
    offsets = shifted(padded, 3) - padded[..., :3, :3]
    assert (offsets == offsets[..., :1, :1]).all() and offsets.unique().tolist() == [0, 1, 2, 5, 6, 7, 10, 11, 12]


def test_the_original_profile_is_the_source_s_protocol():
    found = jobs(profile="original", widths=16, strides=7)
    assert {f"{patches}, {width}" for patches, width in SOURCE_ACCURACIES} <= set(found)
    widest = found["64, 256"][0]
    with torch.device("meta"):
        assert sum(weight.numel() for weight in widest.task.build().parameters()) == pytest.approx(14.4e6, rel=0.02)
    task, recipe = widest.task, widest.recipe
    assert (task.depth, task.dropout, task.flips, task.whiten) == (6, 0.1, False, False)
    assert (recipe.batch_size, recipe.epochs, recipe.step_decay, recipe.decrement) == (20, 50, 1e-5, 0.00000249)
    rates = [found[f"225, {width}"][0].recipe.learning_rate for width in (16, 32, 64, 128, 256)]
    assert rates == [0.002, 0.001, 0.0005, 0.00025, 0.000125]


def test_the_source_s_model_takes_a_few_steps_and_leaves_its_positions_alone():
    job, images = jobs(recipe="source", source_cells=(), widths=16, epochs=3)["64, 16"][0], noise_images(21, 3, 32)
    run = train(replace(job, data=Splits(images, test=images)), "cpu")
    assert run.record.steps == 6 and run.record.curve["train/loss"][-1] < 3
    assert right_answers(run).tolist() == job.task.validate(run.model(), images)["accuracy"].tolist()
    assert torch.equal(run.model().positions, job.untrained_model().positions)


def test_the_published_sweep_has_every_cell_of_the_source(published):
    assert {f"{patches}, {width}" for patches, width in SOURCE_ACCURACIES} <= set(published)


def test_the_local_vit_s_control_differs_only_in_its_start(published):
    local, control = published["ViT with a local start"][0], published["ViT without it"][0]
    assert (local.recipe, local.seed, replace(local.task, penalty=0)) == (control.recipe, control.seed, control.task)
    ours, theirs = (job.untrained_model().state_dict() for job in (local, control))
    differing = [name for name in ours if not torch.equal(ours[name], theirs[name])]
    assert differing == [f"blocks.{n}.attention.bias" for n in range(5)] and not theirs[differing[0]].any()


def test_the_cnn_has_the_vit_s_size_and_every_share_the_same_steps(published):
    arms = {(name, share): published[f"{name}, {share}"][0] for name in ("ViT", "CNN") for share in (0.1, 0.3, 1.0)}
    vit, cnn = (sum(w.numel() for w in arms[name, 1.0].task.build().parameters()) for name in ("ViT", "CNN"))
    assert cnn == pytest.approx(vit, rel=0.05) and {job.steps for job in arms.values()} == {1500}
    assert [len(arms["CNN", share].data.train["labels"]) for share in (0.1, 0.3, 1.0)] == [200, 600, 2000]
    assert published["SAM, equal cost"][0].flops == arms["ViT", 0.1].flops
    assert published["SAM, equal steps"][0].steps == 1500


def test_the_ablation_s_steps_cost_the_same_see_no_test_image_and_each_change_something(published):
    names = list(published)
    steps = [published[name][0] for name in names[names.index("the source's model and recipe") :][:8]]
    assert [job.flops / 1e12 for job in steps] == pytest.approx([2] * 8, rel=0.01)
    assert not any(job.data.test for job in steps)
    assert all((a.task, a.recipe) != (b.task, b.recipe) for a, b in pairwise(steps))


def test_runs_on_an_equal_budget_cost_what_their_counterparts_do(published):
    for width in (16, 32, 64):
        cut_short, whole = published[f"225 patches, cut short, {width}"][0], published[f"64, {width}"][0]
        assert cut_short.flops == pytest.approx(whole.flops, rel=0.01)
    for width, wider in (16, 56), (32, 88):
        control, cut_short = (published[f"{n} patches, cut short, {w}"][0] for n, w in [(64, wider), (225, width)])
        assert control.flops == pytest.approx(cut_short.flops, rel=0.01) and control.task.stride == 4
        assert control.steps == pytest.approx(cut_short.steps, rel=0.06)
    assert published["64 patches, for longer, 32"][0].flops == pytest.approx(published["225, 32"][0].flops, rel=0.01)


def test_cells_can_be_left_out_and_cheap_ones_are_repeated():
    assert Settings.resolve(leave_out="").leave_out == ()
    found = jobs(profile="quick", seeds=3, study_seeds=2, repeat_tflop=0.02, leave_out="225x64", study_steps=2)
    counts = {cell: len(found.get(cell, [])) for cell in ("64, 16", "64, 32", "64, 64", "225, 32", "225, 64")}
    assert list(counts.values()) == [3, 3, 1, 1, 0] and len(found["ViT, 1.0"]) == 2
    with pytest.raises(UserError, match="names every cell"):
        jobs(profile="quick", widths=16, leave_out="64x16,225x16")


def test_the_published_records_of_the_source_s_protocol_are_whole_runs_of_the_published_cells():
    found = published_source_records()
    assert list(found) == list(Settings.resolve(profile="published").source_grid)
    assert {record.steps for records in found.values() for record in records} == {50 * 50_000 // 20}
