"""A key covers a value's whole state, or the value is refused by name."""

import errno
import logging
import operator
import re
import threading
from collections import defaultdict, deque, namedtuple
from dataclasses import InitVar, dataclass
from datetime import date
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
import toy
from hypothesis import given, settings
from hypothesis import strategies as st
from notebook_cells import define
from PIL import Image
from scipy import sparse, stats
from sklearn.linear_model import LinearRegression
from torch.utils.data import DataLoader, TensorDataset

from repbook import UserError
from repbook.store import measure_once, stored_arrays
from repbook.store.code import fingerprint
from repbook.training import train


class Slotted:
    __slots__ = ("part",)

    def __init__(self, part):
        self.part = part


class Tagged(list):
    def __init__(self, part):
        self.part = part


@dataclass
class Derived:
    given: InitVar[object]

    def __post_init__(self, given):
        self.part = given


VALUES = {
    "a data set": lambda n: TensorDataset(torch.full((3,), n)),
    "a loader's data": lambda n: DataLoader(TensorDataset(torch.full((3,), n))),
    "a loader's batch size": lambda n: DataLoader(TensorDataset(torch.ones(3)), 1 + n),
    "a fitted model": lambda n: LinearRegression().fit([[0], [1]], [0, n]),
    "a sparse matrix": lambda n: sparse.csr_array([[0, 1 + n]]),
    "a sparse tensor": lambda n: torch.tensor([0.0, 1 + n]).to_sparse(),
    "NumPy's generator": np.random.default_rng,
    "its method": lambda n: np.random.default_rng(n).random,
    "torch's generator": lambda n: torch.Generator().manual_seed(n),
    "a distribution": lambda n: torch.distributions.Normal(n, 1),
    "a table's columns": lambda n: pd.DataFrame([[1, 2]], columns=list(["ab", "ba"][n])),
    "a table's index": lambda n: pd.Series([1, 2], index=[n, 5]),
    "a table's texts": lambda n: pd.DataFrame({"text": ["a", str(n)]}),
    "a mask": lambda n: np.ma.array([1, 2], mask=[n, 0]),
    "a tensor's type": lambda n: torch.ones(2, dtype=[torch.float32, torch.bfloat16][n]),
    "a picture": lambda n: Image.new("L", (2, 2), n),
    "a pattern": lambda n: re.compile("a" * 300 + str(n)),
    "a date": lambda n: date(2000 + n, 1, 1),
    "a getter": operator.itemgetter,
    "a ufunc": lambda n: [np.sin, np.cos][n],
    "a built-in method": lambda n: {"a": n}.get,
    "a library's closure": lambda n: [torch.nn.functional.max_pool1d, torch.nn.functional.max_pool2d][n],
    "a default": lambda n: defaultdict([int, list][n]),
    "a tuple's names": lambda n: namedtuple("Pair", ["a b", "b a"][n])(1, 2),
    "an iterator": lambda n: iter([n]),
}
HOLDERS = [
    lambda part: [0, part],
    lambda part: (part, "x"),
    lambda part: {"a": 1, "b": part},
    lambda part: SimpleNamespace(part=part),
    lambda part: deque([part]),
    lambda part: lambda: part,
    Slotted,
    Tagged,
    Derived,
]


@pytest.mark.parametrize("make", VALUES.values(), ids=VALUES)
def test_equal_values_share_a_key_and_others_do_not(make):
    assert fingerprint(make(0)).digest == fingerprint(make(0)).digest != fingerprint(make(1)).digest


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(st.sampled_from(list(VALUES)), st.lists(st.sampled_from(HOLDERS), max_size=4))
def test_a_change_to_one_part_of_a_nested_value_changes_the_key(name, holders):
    def key(n):
        value = VALUES[name](n)
        for holder in holders:
            value = holder(value)
        return fingerprint(value).digest

    assert key(0) == key(0) != key(1)


@pytest.mark.parametrize("given", ["file", "folder"])
def test_a_rewritten_file_is_measured_again(store, tmp_path, given):
    (file := tmp_path / "data" / "number.txt").parent.mkdir()
    read = define(
        "def read(path):\n return {'n': [int(f.read_text()) for f in [path, *path.glob('*')] if f.is_file()]}"
    )
    for number in (1, 2):
        file.write_text(str(number))
        assert measure_once(read["read"], file if given == "file" else file.parent)["n"].tolist() == [number]


def test_a_value_that_hides_its_state_is_refused_by_name(store):
    names = define("def total(rows):\n return {'n': sum(rows)}\ndef more():\n return {'n': next(STREAM[0])}")
    with pytest.raises(UserError, match=r"'rows' cannot be part .* generator"):
        measure_once(names["total"], (n for n in range(3)))
    with open(__file__) as names["file"], pytest.raises(UserError, match="'STREAM' cannot be part"):  # noqa: PTH123
        names["STREAM"] = [names["file"]]
        measure_once(names["more"])


def test_what_only_reports_or_waits_changes_no_key():
    def key():
        return fingerprint(threading.Lock(), logging.getLogger("mine"), torch.device("cpu"), torch.float32).digest

    assert key() == key()


@pytest.mark.parametrize("work", ["arrays", "runs"])
def test_a_store_that_cannot_be_written_is_noticed_before_the_work(store, monkeypatch, work):
    def refuse(*_, **__):
        raise OSError(errno.EROFS, "Read-only file system")

    monkeypatch.setattr("tempfile.TemporaryFile", refuse)
    monkeypatch.setattr("repbook.training.sharing.Loop", lambda *_: pytest.fail("it trained"))
    with pytest.raises(UserError, match=r"Read-only file system.*REPBOOK_CACHE"):
        stored_arrays("numbers", {}, pytest.fail) if work == "arrays" else train(toy.job(), "cpu")


@pytest.mark.parametrize("distribution", [stats.norm, stats.ortho_group, stats.norm(0, 2)])
def test_a_distribution_s_key_does_not_follow_the_global_generator(distribution):
    before = fingerprint(distribution)
    np.random.random()
    assert fingerprint(distribution) == before != fingerprint(stats.norm(0, 3))
