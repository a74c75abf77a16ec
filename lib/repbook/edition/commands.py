"""`repbook run`: check what is asked for, run each notebook, and render the site."""

import io
import sys
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stderr
from pathlib import Path

from repbook.edition import sharing
from repbook.edition.execution import Failure, Interrupts
from repbook.edition.folder import OutFolder
from repbook.edition.own_notebooks import OwnNotebook
from repbook.edition.parameters import Request
from repbook.edition.rendering import render
from repbook.edition.running import exit_status, exports, file_names, run_chapter, run_own
from repbook.messages.errors import UserError


def run(
    requests: Sequence[Request],
    folder: Path,
    variables: Mapping[str, str],
    *,
    site: bool = True,
    own: Sequence[OwnNotebook] = (),
) -> int:
    """Execute each chapter and notebook, whatever became of those before it, then render. Returns the exit status."""
    out = OutFolder(folder)
    _check(requests, own, out)
    if limits := sharing.thread_limits(requests, variables):
        failures = _side_by_side(requests, out, {**variables, **limits})
    else:
        failures = [run_chapter(request, out, variables).failure for request in requests]
    failures += [run_own(mine, out, variables).failure for mine in own]
    names = [request.name for request in requests] + [mine.name for mine in own]
    failed = [name for name, failure in zip(names, failures, strict=True) if failure]
    finished = (request for request in requests if request.name not in failed)
    own_data = [request for request in finished if getattr(request.settings, "data", None)]
    pages = [mine.page for mine in own if mine.name not in failed] + [request.page for request in own_data]
    rendered = render(out, own_runs=True, announce=pages) if site and failed != names else True
    for report in filter(None, (out.owned(f"results/{request.name}-report.html") for request in own_data)):
        print(f"Open the report, which can be sent on its own: {report.as_uri()}")
    if failed and len(names) > 1:
        print(f"repbook: did not finish: {', '.join(failed)}.", file=sys.stderr)
    return exit_status(failures) if rendered else 1


def _check(requests: Sequence[Request], own: Sequence[OwnNotebook], out: OutFolder) -> None:
    """Refuse, before any kernel starts, input that cannot be used and files that would be lost."""
    written = {(out.root / name).resolve() for name in out.listed()}
    for mine in own:
        if mine.path.resolve() in written:
            raise UserError(f"repbook wrote {mine.path}, and a run may replace it. Run a copy in another folder.")
        if sum(other.name.lower() == mine.name.lower() for other in own) > 1:
            raise UserError(f"Two notebooks would be saved as {mine.page}.ipynb. Rename one, or give only one.")
    for request in requests:
        with redirect_stderr(io.StringIO()):  # The chapter itself will say what was skipped or assumed.
            request.settings.check_input()
    everything: list[Request | OwnNotebook] = [*requests, *own]
    out.reserve([name for request in everything for name in (*file_names(request), *exports(request))])


def _side_by_side(requests: Sequence[Request], out: OutFolder, variables: Mapping[str, str]) -> list[Failure | None]:
    """Whatever would end a run of one chapter after another, such as Ctrl-C or a full disk, stops them all."""
    interrupts = Interrupts()

    def one(request: Request) -> Failure | None:
        if interrupts.seen:
            raise KeyboardInterrupt
        try:
            with sharing.NamedLine(request.chapter.name) as terminal:
                return run_chapter(request, out, variables, interrupts, terminal).failure
        except Exception:
            interrupts.send()
            raise

    with interrupts.passed_on(), ThreadPoolExecutor(sharing.AT_ONCE) as pool:
        order = sorted(requests, key=lambda request: request.name != sharing.LONGEST)
        started = {request.name: pool.submit(one, request) for request in order}
    futures = [started[request.name] for request in requests]
    for future in futures:
        if isinstance(error := future.exception(), Exception):
            raise error
    return [future.result() for future in futures]
