"""The one exception that stands for a problem the user can put right."""

from repbook.messages.wording import printable


class UserError(Exception):
    """A mistake in a command, a parameter, a file or the machine's set-up.

    The message names the cause and the remedy. The command line prints it without a traceback and exits with status 2.
    """

    def __str__(self) -> str:
        return printable(super().__str__())

    def _render_traceback_(self) -> list[str]:
        """What IPython shows instead of a traceback. `repbook run` knows a user's mistake by this line."""
        return [f"UserError: {self}"]
