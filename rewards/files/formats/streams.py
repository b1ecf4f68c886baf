"""Opening a text file as a stream of UTF-8 bytes, whatever its compression or encoding."""

import codecs
import gzip
import io
import logging
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from liftrl.rewards.base.errors import InputError

logger = logging.getLogger(__name__)

_BLOCK_BYTES = 2**18
# What spreadsheets and editors save today. Given more, chardet confuses near twins, such as cp1251 and Mac Cyrillic.
_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "cp874"),
    *("gb18030", "big5hkscs", "cp932", "euc_jis_2004", "cp949"),
)

Stream = io.BufferedReader


def check_encoding(encoding: str | None) -> None:
    try:
        "".encode(encoding or "utf-8").decode(encoding or "utf-8")
    except (LookupError, ValueError):
        raise InputError(f"There is no text encoding {encoding!r}. Give one such as utf-8, cp1252 or gbk.") from None


@contextmanager
def open_utf8(path: Path, encoding: str | None) -> Iterator[Stream]:
    """The file's content as UTF-8. It is read once, so a pipe will do."""
    with ExitStack() as stack:
        try:
            source: Any = stack.enter_context(path.open("rb", buffering=_BLOCK_BYTES))
            if source.peek(2).startswith(b"\x1f\x8b"):
                source = stack.enter_context(gzip.GzipFile(fileobj=source))
            yield stack.enter_context(io.BufferedReader(_Joined(_utf8_blocks(source, path, encoding)), _BLOCK_BYTES))
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise InputError(f"{path} is a damaged or cut-off gzip file ({error}). Copy it again.") from error


def _utf8_blocks(source: Stream, path: Path, encoding: str | None) -> Iterator[bytes]:
    line = 1
    block = source.read(_BLOCK_BYTES)
    encoding = encoding or _detected(block, path)
    decoder = codecs.getincrementaldecoder(encoding)()
    try:
        text = decoder.decode(block).removeprefix("\ufeff")
        while block:
            yield text.encode()
            line += text.count("\n")
            block = source.read(_BLOCK_BYTES)
            text = decoder.decode(block, final=not block)
    except UnicodeError as error:
        if isinstance(error, UnicodeDecodeError):
            line += error.object[: error.start].decode(encoding, "replace").count("\n")
        raise InputError(
            f"{path}:{line}: not {encoding.upper()} text. Name its encoding with --encoding, such as cp1252 "
            "(Western European), cp1250 (Central European) or cp1251 (Cyrillic). Or save it as UTF-8."
        ) from None


def _detected(block: bytes, path: Path) -> str:
    """UTF-8 unless chardet is sure of another. Text in a code page is not valid UTF-8, so the reading then stops."""
    import chardet

    found = chardet.detect(block, include_encodings=_ENCODINGS, no_match_encoding="utf-8", compat_names=False)
    encoding = found["encoding"]
    if encoding is None and b"\0" in block:
        raise InputError(f"{path} is not a text file. Save it as JSONL, JSON, CSV, TSV, .xlsx or .parquet.")
    if encoding is None or encoding == "ascii" or found["confidence"] < chardet.MINIMUM_THRESHOLD:
        return "utf-8"
    if not encoding.startswith("utf"):
        if found["language"] == "en":  # English is ASCII, so it says nothing of the few other letters.
            return "utf-8"
        logger.warning("%s is not UTF-8, and is read as %s. If its text looks wrong, give --encoding.", path, encoding)
    return encoding


class _Joined(io.RawIOBase):
    """Blocks of bytes, as a file."""

    def __init__(self, blocks: Iterator[bytes]) -> None:
        self._blocks = filter(None, blocks)
        self._ready = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        ready = self._ready or memoryview(next(self._blocks, b""))
        size = min(len(ready), len(buffer))
        buffer[:size], self._ready = ready[:size], ready[size:]
        return size
