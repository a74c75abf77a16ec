"""`python -m repbook.bench`: each chapter's costly step beside the usual ways to write it, timed in turns."""

import argparse
import json
import statistics
import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import torch

from repbook.bench.timing import matrix_peak, measure
from repbook.edition import chapters
from repbook.messages.errors import UserError
from repbook.training.devices import hardware, pick_device


def run(names: Sequence[str], device: torch.device, rounds: int, small: bool, compiled: bool = False) -> dict[str, Any]:
    """Time the named chapters, or all that have a benchmark.

    A chapter's ratio is the geometric mean, over its headline benchmarks, of the ratio to each one's first baseline.
    On a GPU, its ratio for a sweep is the same over the benchmarks whose runs train side by side.
    """
    peak = matrix_peak(device, small)
    benchmarks: dict[str, list[dict[str, Any]]] = {}
    for chapter in chapters.select(names):
        if not find_spec(module := f"repbook.bench.{chapter.package}"):
            if names:
                raise UserError(f"{chapter.name} has no benchmark. Name another chapter, or none.")
            continue
        try:
            for benchmark in import_module(module).benchmarks(device, small):
                row = measure(benchmark, device, rounds, compiled)
                row |= {"share_of_peak": row["flops"] and row["flops"] / peak, "headline": benchmark.headline}
                benchmarks.setdefault(chapter.name, []).append(row)
                print(_lines(chapter.name, row), file=sys.stderr, flush=True)
        except UserError as error:
            print(f"{chapter.name} was not timed: {error}", file=sys.stderr)
    ratios = {
        name: statistics.geometric_mean(row["ratio"] for row in rows if row["headline"])
        for name, rows in benchmarks.items()
    }
    swept = {name: [row["ratio"] for row in rows if row["runs"] > 1] for name, rows in benchmarks.items()}
    sweeps = {name: statistics.geometric_mean(own) for name, own in swept.items() if own}
    results = {"ratios": ratios, "sweep_ratios": sweeps, "hardware": hardware(device)}
    return results | {"peak_flops": peak, "benchmarks": benchmarks}


def main(arguments: Sequence[str] | None = None) -> int:
    """Print each benchmark to standard error as it ends, and the ratios to standard output."""
    parser = argparse.ArgumentParser(prog="python -m repbook.bench", description=__doc__)
    parser.add_argument("chapters", nargs="*", metavar="CHAPTER", help="(default: all that have a benchmark)")
    parser.add_argument("--json", action="store_true", help="print every figure as JSON")
    parser.add_argument("--device", default="auto", help="auto, cpu, mps, cuda or cuda:N")
    parser.add_argument("--rounds", type=int, default=5, help="timed turns for each side (default: 5)")
    parser.add_argument("--small", action="store_true", help="tiny sizes, only to check that the benchmark runs")
    parser.add_argument("--compile", action="store_true", help="also time baselines under torch.compile (slow)")
    options = parser.parse_args(arguments)
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    try:
        results = run(options.chapters, pick_device(options.device), options.rounds, options.small, options.compile)
    except UserError as error:
        print(f"repbook: {error}", file=sys.stderr)
        return 2
    if options.json:
        print(json.dumps(results, indent=1))
    else:
        print(f"{results['hardware']}; float32 matrix-multiply peak {results['peak_flops'] / 1e9:,.0f} GFLOP/s")
        for name, ratio in results["ratios"].items():
            baselines = dict.fromkeys(
                next(iter(row["baselines"])) for row in results["benchmarks"][name] if row["headline"]
            )
            swept = f", and {sweep:,.2f} times in a sweep" if (sweep := results["sweep_ratios"].get(name)) else ""
            print(f"{name}: {ratio:,.2f} times {' or '.join(baselines)}{swept}")
    return 0


def _lines(chapter: str, row: dict[str, Any]) -> str:
    share = f", {row['share_of_peak']:.0%} of the float32 peak" if row["share_of_peak"] else ""
    lines = [f"{chapter}, {row['name']}: {row['ours']:,.1f} {row['unit']}/s{share}"]
    for name, baseline in row["baselines"].items():
        lines.append(f"  {baseline['ratio']:,.2f} times {name} ({baseline['rate']:,.1f} {row['unit']}/s)")
    return "\n".join(lines)
