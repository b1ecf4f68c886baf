"""The error that bad input raises."""

from liftrl.rewards.base.secrets import hide


class InputError(ValueError):
    """Something the user gave cannot be used. The message names the place, the cause and the fix.

    The `liftrl` command prints the message without a traceback and exits with status 2.
    """

    def __str__(self) -> str:
        return hide(super().__str__())  # It may quote a setting, and end up in a log file.
