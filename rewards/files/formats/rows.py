"""One streaming reader for every source of rows: files, folders, hub data sets and objects in memory."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from liftrl.rewards.base.errors import InputError
from liftrl.rewards.files.formats.arrow_rows import arrow_rows, dataset_rows, parquet_rows
from liftrl.rewards.files.formats.csv_rows import csv_rows
from liftrl.rewards.files.formats.folders import (
    DATA_SUFFIXES,
    JSON_SUFFIXES,
    WORKBOOK_SUFFIXES,
    choose_split,
    data_files,
    data_suffix,
    names_split,
)
from liftrl.rewards.files.formats.inspect_log import inspect_records
from liftrl.rewards.files.formats.json_rows import decode_line, json_records
from liftrl.rewards.files.formats.streams import check_encoding, open_utf8
from liftrl.rewards.files.formats.table import NumberedRows, Origin, Reading, Records, Table
from liftrl.rewards.files.formats.workbook import workbook_table

# A path, a hub name, a `datasets` object, a data frame, or dicts.
Source = str | os.PathLike[str] | Iterable[Any]

_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")
# A question may begin with a bracket too, as in "[Algebra] Solve ...".
_JSON_START = re.compile(rb"""\s*(?:\[\s*)?\{\s*["'}]|\s*\[\s*["\]]""")


def source_name(source: Source) -> str:
    return os.fspath(source) if isinstance(source, str | os.PathLike) else "the data set"


def read_tables(
    source: Source,
    reading: Reading,
    *,
    split: str | None = None,
    config: str | None = None,
    mix_splits: bool = False,
) -> Iterator[Table]:
    """Each file of a source.

    `mix_splits` is for traces, which are read whole unless `split` picks some. For problems, a source without splits
    stands for whichever split a config names.
    """
    check_encoding(reading.encoding)
    picks = split if mix_splits and split != "train" else None
    if not isinstance(source, str | os.PathLike):
        if picks and not isinstance(source, Mapping):
            raise _no_splits(source, picks)
        yield _memory_table(source, source_name(source), split)
        return
    path = Path(source).expanduser()
    if path.exists():
        folder = path / config if config and (path / config).is_dir() else path
        files = data_files(folder, split, mix_splits=mix_splits) if path.is_dir() else [path]
        for file in files:
            table = _file_table(file, reading, split, alone=len(files) == 1)
            if picks and not names_split(table.origin.name.removeprefix(str(path.parent)), picks):
                raise _no_splits(source, picks)
            yield table
    elif _HUB_NAME.fullmatch(str(source)) and data_suffix(path) not in DATA_SUFFIXES and not path.parent.is_dir():
        yield hub_table(str(source), config, split)
    else:
        raise InputError(
            f"{source} does not exist. Give a file, a folder, a benchmark's name or a hub id (owner/name)."
        )


def _no_splits(source: Source, split: str) -> InputError:
    return InputError(f"{source_name(source)} has no split or sheet named {split}. Leave out --split to read it all.")


def table_rows(table: Table) -> NumberedRows:
    for number, record in table.records:
        if row := decode_line(record, table.origin, number) if isinstance(record, bytes) else record:
            yield number, row


def hub_table(name: str, config: str | None, split: str | None) -> Table:
    import datasets

    try:
        dataset = datasets.load_dataset(name, config, split=split)
    except Exception as error:  # `datasets` and its HTTP clients share no base class for their errors.
        raise InputError(
            f"{name} is not a local path, and the hub did not supply it ({type(error).__name__}: {error}). "
            "Check its name, config and split, or download it and give the path."
        ) from error
    return _memory_table(dataset, name, split)


def _memory_table(rows: Any, name: str, split: str | None) -> Table:
    if isinstance(rows, Mapping):
        if not hasattr(rows, "with_format"):
            raise InputError(f"{name} is a single mapping. Give a list with one dict a row.")
        rows = rows[choose_split(name, list(rows), split)]
    if hasattr(rows, "with_format") and hasattr(rows, "num_rows"):
        rows = dataset_rows(rows)
    elif hasattr(rows, "iterrows"):
        rows = rows.to_dict("records")
    origin = Origin(name)
    return Table(origin, _checked(rows, origin))


def _checked(rows: Iterable[Any], origin: Origin) -> NumberedRows:
    for number, row in enumerate(rows, 1):
        if not isinstance(row, Mapping):
            raise InputError(f"{origin.place(number)}: a row must be a dict of columns, not {row!r:.40}.")
        yield number, {str(name): cell for name, cell in row.items()}


def _file_table(path: Path, reading: Reading, split: str | None, *, alone: bool) -> Table:
    origin = Origin(str(path), path.parent, fixed_columns=True, alone=alone)
    suffix = data_suffix(path)
    if suffix in (".parquet", ".pq"):
        return Table(origin, parquet_rows(path))
    if suffix in (".arrow", ".feather"):
        return Table(origin, arrow_rows(path))
    if suffix in WORKBOOK_SUFFIXES:
        return workbook_table(path, replace(origin, typed=False), reading, split)
    if suffix == ".eval":
        origin = replace(origin, fixed_columns=False)
        return Table(origin, inspect_records(path, origin))
    is_csv = suffix in (".csv", ".tsv")
    origin = replace(origin, has_lines=True, typed=suffix in JSON_SUFFIXES, fixed_columns=is_csv)
    return Table(origin, _text_records(path, origin, reading))


def _text_records(path: Path, origin: Origin, reading: Reading) -> Records:
    suffix = data_suffix(path)
    with open_utf8(path, reading.encoding) as stream:
        if suffix in JSON_SUFFIXES or _JSON_START.match(stream.peek()):
            yield from json_records(stream, origin, document=suffix == ".json")
        else:
            yield from csv_rows(stream, origin, reading, may_be_questions=suffix not in DATA_SUFFIXES)
