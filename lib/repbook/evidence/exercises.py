"""The check that tells a student whether an exercise is solved."""

import inspect
from collections.abc import Callable
from html import escape
from typing import Any

from IPython import get_ipython
from IPython.display import display

from repbook.messages.markup import Output, block

_ANSWERS: dict[str, Callable[..., Any]] = {}
"""The student's functions as they were last checked, by name."""


def check(answer: Any, test: Callable[[Any], None], *, solution: bool = False) -> None:
    """Say whether `answer` passes `test`, a function whose assertions' messages say what is wrong.

    A stub raises `NotImplementedError`. Neither that nor a wrong answer stops the notebook, so a page runs to its end
    with its exercises unsolved. The page's own `solution` must pass. It takes the name of the student's function
    only until its cell ends.
    """
    if inspect.isfunction(answer):
        if not solution:
            _ANSWERS[answer.__name__] = answer
        elif answer.__name__ in _ANSWERS:
            _give_back_after_this_cell(answer.__name__)
    try:
        test(answer)
        text, colour = "This solution passes. Your own function is unchanged." if solution else "Correct.", "0,158,115"
    except Exception as error:
        if solution:
            raise
        if isinstance(error, NotImplementedError):
            text, colour = "Not solved yet. Fill in the function, and run it and its check again.", "128,128,128"
        else:
            cause = "" if isinstance(error, AssertionError) else f"Your code raised {type(error).__name__}: "
            text, colour = f"Not right yet. {cause}{error}", "213,94,0"
    style = f"border-left:3px solid rgb({colour});padding:.2em .9em;margin:.6em 0"
    display(Output(block("check", escape(text), style), text))


def _give_back_after_this_cell(name: str) -> None:
    if (shell := get_ipython()) is None:
        return

    def give_back(_: Any) -> None:
        shell.events.unregister("post_run_cell", give_back)
        shell.user_ns[name] = _ANSWERS[name]

    shell.events.register("post_run_cell", give_back)
