"""nbval alone must catch each of these planted faults. `make faults` runs them."""

import os
import shutil
import subprocess
import sys

import pytest

from repbook.edition import chapters
from repbook.settings import environment

pytestmark = pytest.mark.slow

NOTEBOOK = "the notebook"
# For each chapter, a fault's edits: the file under `lib/repbook`, a text in it, and what replaces that.
FAULTS = {
    "class-token": {
        "no optimiser step": [("training/stepping.py", "optimiser.step()", "pass")],
        "a thousandth of the rate": [("training/stepping.py", '["peak"] * factor', '["peak"] * factor / 1000')],
        "shuffled labels": [
            ("training/stepping.py", "index_select(0, chosen)", 'index_select(0, chosen.roll(int(name == "labels")))')
        ],
        "no position embedding": [(NOTEBOOK, "positions * sinusoids", "0 * sinusoids")],
        "two gradients swapped": [("layers/kernel.py", "return *gradients, None", "return *gradients[::-1], None")],
        "the residual switch ignored": [(NOTEBOOK, "residual=wiring ==", "residual=name ==")],
        "a hook that swaps nothing": [(NOTEBOOK, "= donor_states[:, tokens]", "= states[:, tokens]")],
        "a mask that hides nothing": [(NOTEBOOK, "mask[..., 0, 1:] = -math.inf", "mask[..., 0, 1:] = 0")],
        "heads that write into another token": [(NOTEBOOK, "writes[row, 0, head", "writes[row, 1, head")],
        "a patch taken for the class token": [("pretrained/image_extraction.py", "layer[:, 0] for", "layer[:, 1] for")],
    },
    "invertible-interpretation": {
        # In the loss, so that the notebook's own check against autograd does not see it.
        "the log-determinant's sign flipped": [(NOTEBOOK, "each - log_det[0::2] -", "each + log_det[0::2] +")],
        "pairs that share nothing": [(NOTEBOOK, "y[0::2], y[1::2],", "y[0::2], y[1::2].flip(0),")],
        "a swap that swaps nothing": [(NOTEBOOK, "T(giver)[0]", "T(z)[0]")],
        "the least correlated directions kept": [(NOTEBOOK, "total)[1][:, -9:]", "total)[1][:, :3]")],
    },
    "vit-sweep": {
        "a ViT with no position embedding": [(NOTEBOOK, "dim=1) + self.positions", "dim=1) + 0 * self.positions")],
        "half of the images swapped": [(NOTEBOOK, "flipped, x.flip(-1)", "flipped, x.roll(1, 0)")],
        "a local start that never reaches the scores": [(NOTEBOOK, "key, value, self.bias)", "key, value)")],
        "a hook that silences nothing": [(NOTEBOOK, "replacement, outputs)", "outputs, outputs)")],
    },
    "layer-embeddings": {
        "padding in the mean": [(NOTEBOOK, "POOLINGS, pooling)", "POOLINGS, 'source')")],
        "the state of the word before": [("layer_embeddings/words.py", "len(ids) - 1)", "len(ids) - 2)")],
        "a lens without the final norm": [(NOTEBOOK, "unembed(final_norm(states", "unembed((states")],
        "tags that belong to other tokens": [(NOTEBOOK, "states[tags == tag]", "states[np.roll(tags, 1) == tag]")],
        "a control of less variance": [(NOTEBOOK, "/ wanted - 1", "/ wanted - 0.8")],
        "a probe fitted to shuffled labels": [(NOTEBOOK, "targets[~test], h[", "np.roll(targets[~test], 1, 0), h[")],
        "a cosine of centred vectors": [("analysis/geometry.py", "directions(points.", "directions(centre(points).")],
    },
    "weight-clustering": {
        "U and the input embedding swapped": [(NOTEBOOK, "model.unembed.weight *", "model.embed.weight *")],
        "attention that sees the future": [(NOTEBOOK, "is_causal=True", "is_causal=False")],
        "the smallest eigenvectors kept": [(NOTEBOOK, "= -values.abs()", "= values.abs()")],
        "a hook that subtracts nothing": [(NOTEBOOK, "return output - strength *", "return output - 0 *")],
        "gender and gate swapped": [(NOTEBOOK, "gate, gender = sorted(", "gender, gate = sorted(")],
        "a feature that stays on": [(NOTEBOOK, "output - autoencoder.encode", "output - 0 * autoencoder.encode")],
        "an autoencoder that is not sparse": [(NOTEBOOK, "scores.topk(self.k)", "scores.topk(len(self.encoder))")],
    },
    "workbench": {
        "a probe that has seen its test items": [
            ("workbench/probes.py", "fit = ~held & ~np.isnan(folds.y)", "fit = ~np.isnan(folds.y)"),
            (NOTEBOOK, "assert np.allclose(probe(", "np.allclose(probe("),
        ],
        "the least suspicious ranked first": [("workbench/selection.py", "argsort(-suspicion", "argsort(suspicion")],
    },
}
CASES = [pytest.param(chapter, edits, id=name) for chapter, faults in FAULTS.items() for name, edits in faults.items()]


def nbval(name, edits, folder, **variables):
    """Run a chapter's notebook on an edited copy of the library."""
    root, (chapter,) = environment.project_dir(), chapters.select([name])
    for part in ("lib", "tests/notebooks/references"):
        shutil.copytree(root / part, folder / part)
    notebook = f"{chapter.page}.ipynb"
    (folder / "book").mkdir()
    for file in (notebook, "conftest.py", "_toc.yml"):
        shutil.copy(root / file, folder / file)
    for file, old, new in edits:
        path = folder / notebook if file == NOTEBOOK else folder / "lib" / "repbook" / file
        assert old in path.read_text(), f"{file} no longer holds the text that the fault replaces."
        path.write_text(path.read_text().replace(old, new))
    command = [sys.executable, "-m", "pytest", "--nbval-lax", "-x", "--color=no", "-p", "no:hypothesispytest", notebook]
    variables = {**os.environ, "PYTHONPATH": str(folder / "lib"), **variables}
    return subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True)


@pytest.mark.parametrize(("chapter", "edits"), CASES)
def test_a_planted_fault_is_caught(tmp_path, chapter, edits):
    done = nbval(chapter, edits, tmp_path)
    # A fault that merely crashed the code would prove nothing.
    assert done.returncode == 1 and (" and was " in done.stdout or "AssertionError" in done.stdout), done.stdout


@pytest.mark.parametrize("chapter", FAULTS)
def test_sound_code_passes_with_other_instructions_and_threads(tmp_path, chapter):
    instructions = {"ATEN_CPU_CAPABILITY": "avx2", "ONEDNN_MAX_CPU_ISA": "AVX2", "OPENBLAS_CORETYPE": "Haswell"}
    threads = {f"{library}_NUM_THREADS": "2" for library in ("OMP", "MKL", "OPENBLAS")}
    # Two of these tests share two cores. A thread that spins while it waits would keep the other one from its work.
    done = nbval(chapter, [], tmp_path, **instructions, **threads, OMP_WAIT_POLICY="PASSIVE")
    assert done.returncode == 0, done.stdout
