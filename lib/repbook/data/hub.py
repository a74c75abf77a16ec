"""Talking to the Hugging Face hub: a time limit, and its client's errors in our words. The client does the rest."""

import re
import threading
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import Any, TypeVar

from repbook.data.faults import causes, disk_fault, summary
from repbook.messages.errors import UserError

PATIENCE = 6.0
"""Seconds that the hub has to answer a question, whatever the hub client's own timeouts are set to."""

GATED = "it is gated: ask for access on its page on the hub, then run 'hf auth login' or set HF_TOKEN"

_BUSY = (408, 429, 500, 502, 503, 504)

Answer = TypeVar("Answer")


class HubError(UserError):
    """Something could not be had from the hub. This is the only failure that lets `quick` use the sample."""

    @classmethod
    def about(cls, hub_id: str, reason: str) -> "HubError":
        return cls(f"{hub_id} cannot be had from the Hugging Face hub ({reason}).")


def is_hub_id(name: str) -> bool:
    """Whether a name has the form owner/name."""
    return re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name) is not None


def ask(hub_id: str, question: Callable[[], Answer]) -> Answer:
    """Return `question()`. A failure, or silence for `PATIENCE`, is a `HubError`."""
    try:
        return _when_free(partial(_promptly, question))
    except Exception as error:
        raise disk_fault(hub_id, error) or HubError.about(hub_id, _refusal(error)) from error


def download(hub_id: str, transfer: Callable[[], Answer], damaged: Callable[[str], UserError] | None = None) -> Answer:
    """Return `transfer()`, however long it takes. `damaged` words a failure that is not the hub's or the disk's."""
    try:
        return _when_free(transfer)
    except UserError:
        raise
    except Exception as error:  # The client, Parquet, Pillow and `datasets` each have exceptions of their own.
        if fault := disk_fault(hub_id, error):
            raise fault from error
        if any(map(_is_remote, causes(error))):
            raise HubError.about(hub_id, f"the download failed: {_refusal(error)}") from error
        if damaged:
            raise damaged(summary(error)) from error
        raise UserError(f"Downloading {hub_id} failed ({summary(error)}). Run the same command again.") from error


def _refusal(error: Exception) -> str:
    """Why a request failed, in words that hold no address."""
    from huggingface_hub.errors import HFValidationError, OfflineModeIsEnabled

    if (response := _response(error)) is None:
        reasons = {OfflineModeIsEnabled: "HF_HUB_OFFLINE is set", HFValidationError: "that is not a valid id"}
        return (reasons | {TimeoutError: f"no answer within {PATIENCE:g} seconds"}).get(type(error), "no connection")
    absent = ": it does not exist there, or access is refused" * (response.status_code in (401, 403, 404))
    codes = {"GatedRepo": GATED, "RevisionNotFound": "it has no such revision"}
    return codes.get(response.headers.get("X-Error-Code"), f"status {response.status_code}{absent}")


def _when_free(call: Callable[[], Answer]) -> Answer:
    """The client waits out a busy hub for a file, but not for a question. So it is asked to, before a second try."""
    from huggingface_hub.utils import http_backoff

    try:
        return call()
    except Exception as error:
        if getattr(response := _response(error), "status_code", None) not in _BUSY:
            raise
    options = {"max_retries": 3, "retry_on_exceptions": (), "retry_on_status_codes": _BUSY, "timeout": PATIENCE}
    http_backoff("HEAD", str(response.url), headers=response.request.headers, **options)  # type: ignore[arg-type]
    return call()


def _response(error: BaseException) -> Any:
    return next((response for cause in causes(error) if (response := getattr(cause, "response", None))), None)


def _is_remote(error: BaseException) -> bool:
    # `datasets` reports a file that it could not get as not found. The system's own such errors have a number.
    not_served = isinstance(error, FileNotFoundError) and error.errno is None
    over_http = any(kind.__name__ == "HTTPError" for kind in type(error).__mro__)  # The clients' libraries differ.
    return not_served or over_http or isinstance(error, ConnectionError | TimeoutError)


def _promptly(question: Callable[[], Answer]) -> Answer:
    answer: Future[Answer] = Future()

    def wait() -> None:
        try:
            answer.set_result(question())
        except Exception as error:
            answer.set_exception(error)

    # A thread, because a client's timeout does not cover a name look-up.
    threading.Thread(target=wait, name="asking the hub", daemon=True).start()
    return answer.result(PATIENCE)
