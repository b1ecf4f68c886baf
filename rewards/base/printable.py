"""Making a user's or a model's text safe to show."""

import re


def printable(text: str, keep: str = "") -> str:
    r"""The text with each control code or invisible character written as its escape, but for those in `keep`.

    >>> print(printable("\x1b[31mred\n"))
    \x1b[31mred\n
    """
    return re.sub("[^ -~]", lambda m: m[0] if m[0].isprintable() or m[0] in keep else repr(m[0])[1:-1], text)


def shortened(text: str, most: int) -> str:
    """The text without its middle, if it is longer than `most`."""
    return text if len(text) <= most else f"{text[: most // 2]} [...] {text[-most // 2 :]}"
