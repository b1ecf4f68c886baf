"""The output file, which grows a batch at a time and can be taken up again after a crash."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from liftrl.eval.generate.rows import WRITTEN_BY, is_answer_row
from liftrl.eval.generate.settings import Settings
from liftrl.rewards.base.errors import InputError
from liftrl.rewards.base.stored_files import read_stored_rows
from liftrl.rewards.files.annotated import json_line
from liftrl.rewards.files.formats.table import Row

if sys.platform != "win32":
    import fcntl

_SIGNATURE = json_line(WRITTEN_BY).rstrip(b"}\n")


def read_answers(path: Path) -> list[Row]:
    """The whole rows of a file that `generate` wrote. A last line that a crash tore is left out."""
    with path.open("rb") as file:
        ours = _SIGNATURE.startswith(file.read(len(_SIGNATURE)))
    rows = read_stored_rows(path, appended=True) if ours else []
    if not ours or not all(map(is_answer_row, rows)):
        raise InputError(f"{path} is not as `liftrl generate` writes a file, and is left as it is. Give another path.")
    return rows


class Output:
    """The rows so far. Without a file they are only kept in memory."""

    def __init__(self, rows: list[Row], file: BinaryIO | None = None) -> None:
        self.rows = rows
        self._file = file

    def add(self, rows: Sequence[Row]) -> None:
        if self._file:
            self._file.write(b"".join(map(json_line, rows)))
            self._file.flush()
            os.fsync(self._file.fileno())
        self.rows += rows


@contextmanager
def open_output(path: Path | None, settings: Settings, problem_ids: Sequence[str]) -> Iterator[Output]:
    """Hold the file, with any rows that the same command wrote before. A file that gets no row is not kept."""
    if path is None:
        yield Output([])
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a+b") as file:
        _lock(file, path)
        rows = read_answers(path)
        if changed := next(filter(None, map(settings.differences, rows)), None):
            raise InputError(
                f"{path} holds answers that were made with other settings ({', '.join(changed)}), and is left as it "
                "is. Undo the change to resume, or give another output path."
            )
        if [row["problem_id"] for row in rows] != list(problem_ids[: len(rows)]):
            raise InputError(f"Rows of {path} have been moved or removed, so it cannot be resumed. Give another path.")
        file.seek(0)
        if (whole := sum(len(line) for line in file if line.endswith(b"\n"))) < file.tell():
            file.truncate(whole)
        try:
            yield Output(rows, file)
        finally:
            if not path.stat().st_size and sys.platform != "win32":
                path.unlink()


def _lock(file: BinaryIO, path: Path) -> None:
    """On the file itself, so that no lock file is left beside it. The system drops the lock of a killed process."""
    if sys.platform != "win32":
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"Another `liftrl generate` is writing {path}. Stop it, or give another path.") from None
        except OSError:  # The file system has no locks.
            return
