"""The training loop: steps, validation, checkpoints and the final scores of one job."""

import json
import math
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path

import torch
from torch import Tensor

from repbook.messages.errors import UserError
from repbook.messages.progress import notify
from repbook.store import provenance, reads
from repbook.store.records import Record
from repbook.training import checkpoints, validation
from repbook.training.devices import cores, hardware
from repbook.training.execution import Execution
from repbook.training.job import Job
from repbook.training.pieces import check_pieces
from repbook.training.randomness import rewound
from repbook.training.splits import Batch, chunks, digest
from repbook.training.stepping import Stepper
from repbook.training.weights import halved, load_weights

LOOK_SECONDS = 0.5
"""How long a turn may take. Between turns the loop reads its losses back from the device, and reports its progress."""
MOST_STEPS = 50
"""The most steps that one turn queues."""


class DivergedError(UserError):
    """A run's loss or weights stopped being finite."""


@dataclass
class _History:
    """What a checkpoint holds besides tensors. A step's loss counts by its share of a full batch."""

    threads: int
    step: int = 0
    curve: dict[str, list[float]] = field(default_factory=dict)
    loss_sum: float = 0.0
    loss_count: float = 0
    seconds: float = 0.0
    cpu_seconds: float = 0.0
    code: str = ""
    library: str = ""
    files: dict[str, str] | None = None
    columns: list[str] | None = None
    side_by_side: int = 1


class Loop:
    """One job's training, from its last checkpoint in `folder` if there is one, cut into turns.

    On a GPU a turn only queues work. Whatever has to wait for the device comes first in the next turn, so a run that
    takes its turns when its lane is idle keeps no other run waiting.

    Attributes:
        sharing: How many runs share the device now. The run's clock advances by its share of the time.
        done: How many steps are known to have ended.
    """

    def __init__(self, job: Job, folder: Path, device: torch.device, threads: int, execution: Execution) -> None:
        self.job, self.folder, self.execution, self.sharing = job, folder, execution, 1
        checkpoint = _resumable(job, folder)
        known = {"code": job.code, "library": job.library, "columns": list(job.data.train)}
        self.history = history = _History(**(checkpoint.notes if checkpoint else {"threads": threads}) | known)
        # Sums are rounded differently when they are split over another number of threads.
        history.threads = history.threads if history.threads <= cores() else threads
        torch.set_num_threads(history.threads)
        # The moments of dead units decay into subnormal numbers, which are slow. Flushing them is a switch of the
        # calling thread alone, so with more threads the result would depend on which one did the work.
        torch.set_flush_denormal(history.threads == 1)
        self.reads = reads.Reads(job.fingerprint.files, history.files)
        with self.reads.watching():
            self.stepper = stepper = Stepper(job, device, execution)
        self._chunk = validation.usual_chunk(job.task, execution.micro_batch)
        with self._turn():
            if checkpoint:
                stepper.restore(checkpoint.tensors, history.step)
                notify(f"Resuming {job.title} at step {history.step:,} of {stepper.steps:,}.")
            if execution.micro_batch:
                check_pieces(job, stepper.model, stepper.data.train, execution.micro_batch)
            elif device.type != "cpu":
                with stepper.lane.on_shared_stream():
                    self._chunk = validation.gpu_chunk(
                        job.task, stepper.model, stepper.data.validation or stepper.data.test
                    )
        self.done = stepper.step
        self._losses: list[Tensor] = []
        self._unscored: deque[Batch] | None = None
        self._scored: list[dict[str, Tensor]] = []
        self._steps_in_a_turn, self._turned = 2, time.monotonic()
        self._started = self._saved = time.monotonic()
        self._clock = time.monotonic(), time.process_time()

    def take_turn(self, interrupted: threading.Event) -> bool:
        """Do the next part of the work, and say whether only `finish` is left."""
        stepper = self.stepper
        with self._turn():
            self._read_clock()
            self._read_losses()
            if self._unscored:
                self._queue_validation()
                return False
            if self._unscored is not None:
                self._note_validation()
            if stepper.step == stepper.steps:
                return True
            if time.monotonic() - self._saved >= self.execution.checkpoint_seconds and stepper.step > self.history.step:
                self._save()
            self._queue_steps(interrupted)
            return False

    def save(self) -> None:
        """Write a checkpoint, once a validation that is under way has ended."""
        with self._turn():
            self._read_losses()
            while self._unscored:
                self._queue_validation()
            if self._unscored is not None:
                self._note_validation()
            self._save()

    def finish(self) -> tuple[Record, dict[str, Tensor]]:
        """Score the trained model, and return the run's record and weights."""
        job, stepper, history = self.job, self.stepper, self.history
        with self._turn():
            self._check_weights()
            if time.monotonic() - self._started >= 1:
                self._save()  # Scoring is the task's own code: if it fails, the training is not lost.
            model = stepper.model.eval()
            weights = {name: value.cpu().clone() for name, value in stepper.learned().items()}
            if job.publish_weights:
                weights = halved(weights)
                load_weights(model, weights)
            with stepper.lane.on_shared_stream(), torch.no_grad():
                restorable = self._restores(weights)
                scores = job.task.score(model, stepper.data)
                scores = json.loads(json.dumps(scores, default=lambda value: value.tolist()))
        self._read_clock()
        record = Record(
            key=job.key,
            label=job.title,
            configuration=job.configuration,
            curve=history.curve,
            scores=scores,
            parameters=sum(weight.numel() for weight in stepper.weights),
            steps=stepper.steps,
            seconds=round(history.seconds, 2),
            cpu_seconds=round(history.cpu_seconds, 2),
            hardware=hardware(stepper.device, history.threads),
            commit=provenance.commit(),
            versions={"torch": str(torch.__version__)},
            digest=digest(weights),
            code=job.code,
            library=job.library,
            precision=stepper.precision,
            micro_batch=self.execution.micro_batch,
            files=self.reads.files(),
            columns=history.columns,
            side_by_side=history.side_by_side,
            restorable=restorable,
        )
        return record, weights

    @contextmanager
    def _turn(self) -> Iterator[None]:
        usual = validation.CHUNK.set(self._chunk)
        try:
            with self.stepper.lane.turn(), self.reads.watching():
                yield
        finally:
            validation.CHUNK.reset(usual)

    def _queue_steps(self, interrupted: threading.Event) -> None:
        """As many steps as the last turn shows to take about `LOOK_SECONDS`, or up to the next validation."""
        stepper, before, self._turned = self.stepper, self._turned, time.monotonic()
        quick = self._turned - before < min(LOOK_SECONDS, self.execution.checkpoint_seconds)
        self._steps_in_a_turn = min(2 * self._steps_in_a_turn, MOST_STEPS) if quick else self._steps_in_a_turn // 2 or 1
        for _ in range(self._steps_in_a_turn):
            self._losses.append(stepper.advance())
            if stepper.step == stepper.steps or self._evaluations(stepper.step) > self._evaluations(stepper.step - 1):
                self._unscored = deque(chunks(stepper.data.validation, self._chunk))
            if self._unscored is not None or interrupted.is_set():
                break

    def _evaluations(self, step: int) -> int:
        return math.floor(step * self.job.recipe.evaluations / self.stepper.per_epoch + 1e-9)

    def _queue_validation(self) -> None:
        """A few chunks, so that the other runs get their turns before their queues are empty."""
        model, until = self.stepper.model, time.monotonic() + LOOK_SECONDS / MOST_STEPS
        with self.stepper.lane.on_shared_stream(), validation.evaluating(model):
            while self._unscored:
                self._scored.append(validation.measures(self.job.task, model, self._unscored.popleft()))
                if self.sharing > 1 and time.monotonic() > until:
                    break

    def _note_validation(self) -> None:
        stepper, history = self.stepper, self.history
        point = {"epoch": stepper.step / stepper.per_epoch, "train/loss": history.loss_sum / history.loss_count}
        for name, values in validation.joined(self._scored).items():
            point[f"validation/{name}"] = values.double().mean().item()
        history.curve.setdefault("step", []).append(stepper.step)
        for name, value in point.items():
            history.curve.setdefault(name, []).append(float(f"{value:.7g}"))
        history.loss_sum, history.loss_count, self._unscored, self._scored = 0.0, 0, None, []

    def _read_losses(self) -> None:
        losses = torch.stack(self._losses).flatten().tolist() if self._losses else []
        self._losses.clear()
        self.done = self.stepper.step
        stepper, size = self.stepper, self.job.recipe.batch_size
        for step, loss in enumerate(losses, start=stepper.step - len(losses)):
            if not math.isfinite(loss):
                raise self._diverged(f"its loss was {loss} at step {step + 1}")
            share = min(size, stepper.examples - step % stepper.per_epoch * size) / size
            self.history.loss_sum += share * loss
            self.history.loss_count += share

    def _check_weights(self) -> None:
        if not torch.stack([weight.isfinite().all() for weight in self.stepper.weights]).all():
            raise self._diverged(f"its weights were not finite after step {self.stepper.step}")

    def _diverged(self, cause: str) -> DivergedError:
        return DivergedError(
            f"{self.job.title} diverged: {cause} of {self.stepper.steps}. It is not stored as finished. Lower the "
            f"learning rate, or check the data for NaN. Its configuration: {json.dumps(self.job.configuration)}"
        )

    def _restores(self, weights: dict[str, Tensor]) -> bool:
        """Whether a new model with these weights gives the trained model's loss on a batch."""
        job, stepper, losses = self.job, self.stepper, []
        batch = chunks(stepper.data.train, min(job.recipe.batch_size, self.execution.micro_batch or math.inf))[0]  # type: ignore[arg-type]
        for restored in (False, True):
            try:
                with rewound(stepper.device):
                    model = job.model_with(weights, stepper.device) if restored else stepper.model
                    losses.append(job.task.loss(model, {name: column.clone() for name, column in batch.items()}).item())
            except Exception:  # A loss that cannot be had without gradients shows nothing either way.
                return not restored
        return math.isclose(*losses, rel_tol=1e-3, abs_tol=1e-6) or math.isnan(losses[0])

    def _read_clock(self) -> None:
        before, self._clock = self._clock, (time.monotonic(), time.process_time())
        self.history.seconds += (self._clock[0] - before[0]) / self.sharing
        self.history.cpu_seconds += (self._clock[1] - before[1]) / self.sharing
        self.history.side_by_side = max(self.history.side_by_side, self.sharing)

    def _save(self) -> None:
        self._check_weights()
        self._read_clock()
        self.history.step, self.history.files = self.stepper.step, self.reads.files()
        checkpoints.save(self.folder, self.stepper.step, self.stepper.state(), asdict(self.history))
        self._saved = time.monotonic()


def _resumable(job: Job, folder: Path) -> checkpoints.Checkpoint | None:
    """The job's last checkpoint, unless something has changed that the key does not cover."""
    if not (checkpoint := checkpoints.latest(folder)):
        return None
    then = _History(**checkpoint.notes)
    if change := job.change_since(then.code, then.library, then.columns, then.files, folder):
        notify(f"{change} has changed since the checkpoint of {job.title}, so it starts again.")
        checkpoints.discard(folder)
        return None
    return checkpoint
