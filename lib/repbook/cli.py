"""The `repbook` command. Each subcommand imports what it needs, so that `--help` answers at once."""

import argparse
import codecs
import sys
from collections.abc import Callable, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from repbook.edition import chapters
from repbook.messages.errors import UserError
from repbook.settings import environment

if TYPE_CHECKING:
    from repbook.edition.parameters import Request

INTERRUPTED = 130


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command. The status is 0 on success, 1 if a chapter or the site fails, and 2 for a user's mistake."""
    try:
        options = _parser().parse_args(arguments)
        if options.command is not _build:
            _require_full_install()
        return options.command(options)
    except UserError as error:
        print(f"repbook: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("\nrepbook: interrupted. The same command resumes from what was stored.", file=sys.stderr)
        return INTERRUPTED


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message}. See '{self.prog} --help'.")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="repbook", description="Run and render the book Looking Inside Networks.")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def command(function: Callable[[argparse.Namespace], int], summary: str) -> argparse.ArgumentParser:
        name, description = function.__name__.removeprefix("_"), f"{summary[0].upper()}{summary[1:]}."
        own = commands.add_parser(name, help=summary, description=description)
        own.set_defaults(command=function)
        return own

    run = command(_run, "execute chapters, or notebooks of your own, and render them")
    _add_execution_options(run, "smoke, quick (the default), published or original", ", or the path of a notebook")
    run.add_argument(
        "-p",
        "--parameter",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="set a parameter in every chosen chapter or notebook that has it; may be repeated",
    )
    run.add_argument("--out", type=Path, default=Path("out"), metavar="DIR", help="where to write (default: out)")
    run.add_argument("--no-site", action="store_true", help="write the notebooks and results, but no site")

    build = command(_build, "render the published edition, without running anything")
    build.add_argument(
        "--out", type=Path, default=Path("out/published"), metavar="DIR", help="where to write (default: out/published)"
    )

    publish = command(_publish, "execute chapters and replace their committed notebooks and results")
    _add_execution_options(publish, "quick, published (the default) or original")

    verify = command(_verify, "compute a sample of the published runs and measurements again, and compare them")
    verify.add_argument("chapters", nargs="*", metavar="CHAPTER", help="(default: all chapters)")
    verify.add_argument("--seed", type=int, default=0, help="which sample to draw (default: 0)")
    verify.add_argument(
        "--accept", action="store_true", help="verify what a change to the library reaches, and mark it as current"
    )

    predict = command(_predict, "print a CSV table of what a classifier from the workbench predicts for new items")
    predict.add_argument("classifier", metavar="FILE", help="a workbench-classifier.safetensors")
    predict.add_argument("items", metavar="ITEMS", help="a table, a folder of images, or arrays")
    predict.add_argument("--text-column", metavar="NAME", help="the column that holds the texts")
    predict.add_argument("--encoding", metavar="NAME", help="the file's encoding (default: detected)")
    predict.add_argument("--model", metavar="DIR", help="the model's folder, if it has moved or is on another machine")
    predict.add_argument("--device", default="auto", help="auto (the default), cpu, mps, cuda or cuda:N")

    data = command(_data, "show where each data set and model would come from")
    data.add_argument("--fetch", nargs="*", metavar="NAME", help="download these (or all) now, to work offline later")

    store = command(_store, "list or clear the training runs and arrays kept on this machine")
    store.add_argument("action", nargs="?", choices=("list", "clear"), default="list", help="(default: list)")
    store.add_argument("names", nargs="*", metavar="NAME", help="only the entries whose names start so (default: all)")

    doctor = command(_doctor, "describe this machine, and check each chapter's model on its device against the CPU")
    doctor.add_argument("--device", default="auto", help="auto (the default), cpu, mps, cuda or cuda:N")
    return parser


def _add_execution_options(parser: argparse.ArgumentParser, profiles: str, others: str = "") -> None:
    names = ", ".join(chapter.name for chapter in chapters.CHAPTERS)
    parser.add_argument("chapters", nargs="*", metavar="CHAPTER", help=f"{names}{others} (default: all chapters)")
    parser.add_argument("--profile", metavar="P", help=f"the budget: {profiles}")
    parser.add_argument("--fresh", action="store_true", help="ignore stored and committed runs, and train again")
    parser.add_argument("--scheduler", metavar="ADDRESS", help="run sweeps on this Dask scheduler")


def _run(options: argparse.Namespace) -> int:
    from repbook.edition import parameters
    from repbook.edition.own_notebooks import OwnNotebook

    given = parameters.parse(options.parameter, options.profile)
    paths = [name for name in options.chapters if name.lower().endswith(".ipynb")]
    names = [name for name in options.chapters if name not in paths]
    own = [OwnNotebook.open(Path(path)).given(given) for path in dict.fromkeys(paths)]
    requests = parameters.plan(chapters.select(names) if names or not own else [], given, own)
    variables = _kernel_variables(options, requests)

    from repbook.edition import commands

    return commands.run(requests, options.out, variables, site=not options.no_site, own=own)


def _build(options: argparse.Namespace) -> int:
    from repbook.edition import rendering

    return rendering.build(options.out)


def _publish(options: argparse.Namespace) -> int:
    from repbook.edition import parameters

    requests = parameters.plan(chapters.select(options.chapters), {"profile": options.profile or "published"})
    variables = _kernel_variables(options, requests)

    from repbook.edition import publishing

    return publishing.publish(requests, variables)


def _verify(options: argparse.Namespace) -> int:
    chosen = chapters.select(options.chapters)

    from repbook.doctor import verification

    if options.accept and options.chapters:
        raise UserError("--accept takes every chapter that the change reaches. Name none.")
    return verification.accept(options.seed) if options.accept else verification.verify(chosen, options.seed)


def _predict(options: argparse.Namespace) -> int:
    from repbook.store.spreadsheets import as_csv
    from repbook.workbench.classifier import Classifier

    classifier = Classifier.load(options.classifier, options.model)
    given = {"text_column": options.text_column, "encoding": options.encoding, "device": options.device}
    table = classifier.predict(Path(options.items), **given)
    content = as_csv([list(table), *table.itertuples(index=False)], "utf-8")
    # A spreadsheet needs the byte-order mark for letters beyond ASCII. In a pipe it would spoil the header.
    marked = sys.stdout.buffer.seekable() and not sys.stdout.isatty() and not sys.stdout.buffer.tell()
    sys.stdout.buffer.write(codecs.BOM_UTF8 * (marked and not content.isascii()) + content)
    return 0


def _data(options: argparse.Namespace) -> int:
    from repbook.doctor import listings

    return listings.show_data() if options.fetch is None else listings.fetch_data(options.fetch)


def _store(options: argparse.Namespace) -> int:
    from repbook.doctor import listings

    return listings.show_store(options.names) if options.action == "list" else listings.clear_store(options.names)


def _doctor(options: argparse.Namespace) -> int:
    from repbook.doctor import report

    return report.examine(options.device)


def _require_full_install() -> None:
    for package in ("torch", "papermill", "datasets"):
        if find_spec(package) is None:
            raise UserError(
                f"This needs {package}, which the light install for reading leaves out. "
                "Run 'make book', or 'pip install -r requirements.txt', in the repository."
            )


def _kernel_variables(options: argparse.Namespace, requests: "Sequence[Request]") -> dict[str, str]:
    """Check that the named device and scheduler can be had, and turn the flags into the kernel's variables."""
    variables = {environment.FRESH: "1"} if options.fresh else {}
    if address := options.scheduler or environment.scheduler():
        from repbook.training.cluster import connect

        with connect(address):
            return {**variables, environment.SCHEDULER: address}  # The devices that count are the workers'.
    for device in {request.settings.device for request in requests} - {"auto", "cpu"}:
        from repbook.training.devices import pick_device

        pick_device(device)
    return variables
