"""A clear error for a save that runs out of space. torch, safetensors and tokenizers each report it differently."""

import errno
import os
import re
import shutil
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_FIXES = {
    errno.ENOSPC: "Free some space, or lower save_total_limit",
    errno.EDQUOT: "Free some space or raise the quota, or lower save_total_limit",
    errno.EFBIG: "Raise the limit on a file's size (ulimit -f)",
}
# torch's writer does not pass the system's error on.
_TORCH_WRITER = re.compile(r"PytorchStreamWriter failed|unexpected pos \d+|iostream error")
_PATH_ARGUMENTS = ("filename", "f", "save_directory", "output_dir", "dst")


@contextmanager
def write_failures_explained(run: Path) -> Iterator[None]:
    """Turn an out-of-space error into an OSError with the path, the cause and the fix. Other errors pass through."""
    try:
        yield
    except Exception as error:
        place = _place(error) or (
            Path(str(error.filename2 or error.filename or run)) if isinstance(error, OSError) else None
        )
        if place is None or (advice := _advice(error, place)) is None:
            raise
        raise OSError(
            f"{place} could not be written: {advice}, and run the same command again. "
            "It resumes from the last whole checkpoint, if there is one."
        ) from error


def _advice(error: Exception, place: Path) -> str | None:
    number = next((number for number in _FIXES if os.strerror(number) in str(error)), None)
    if number is None and not _TORCH_WRITER.search(str(error)):
        return None
    if number is None and place.is_file():
        try:  # Append one more block: it hits the same limit, and this time we get the errno.
            with place.open("ab") as cut_short:
                cut_short.write(bytes(2**16))
        except OSError as refusal:
            number = refusal.errno
    if number in _FIXES:
        return f"{os.strerror(number)}. {_FIXES[number]}"
    free = shutil.disk_usage(next(path for path in place.absolute().parents if path.exists())).free
    return f"the write was cut short, with {free / 2**20:,.0f} MiB free. Check the disk, its quota and `ulimit -f`"


def _place(error: Exception) -> Path | None:
    """The file or folder that the innermost function that saves or copies was writing."""
    for frame, _ in reversed(list(traceback.walk_tb(error.__traceback__))):
        if re.search("save|copy", frame.f_code.co_name):
            for name in _PATH_ARGUMENTS:
                if isinstance(value := frame.f_locals.get(name), str | Path):
                    return Path(value)
    return None
