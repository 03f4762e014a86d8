"""The errors that the command line reports as a message and an exit status, without a traceback."""


class UserError(Exception):
    """Bad input or usage. The message names the cause and the remedy."""

    exit_status = 2


class CheckFailed(UserError):
    """The input was understood, and a check on it did not pass."""

    exit_status = 1
