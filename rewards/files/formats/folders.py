"""Which files of a folder hold its rows."""

import json
import logging
import re
from collections.abc import Collection
from pathlib import Path

from liftrl.rewards.base.errors import InputError
from liftrl.rewards.base.stored_files import DRIFT_FILE, RUN_FILE, TRACES_FOLDER

logger = logging.getLogger(__name__)

JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
DATA_SUFFIXES = (*JSON_SUFFIXES, ".csv", ".tsv", *WORKBOOK_SUFFIXES, ".parquet", ".pq", ".arrow", ".feather", ".eval")
# Rows refer to these by their paths.
_IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".webp", ".gif", ".bmp", ".tif", ".tiff")
_NAMED_AT_MOST = 10
SPLITS = ("train", "validation", "valid", "val", "dev", "test", "testmini")
# What `datasets` and lm-evaluation-harness write beside their rows.
_METADATA = re.compile(r"(dataset_infos?|config|metadata|results_\d{4}-\d\d-\d\dT.*|.*_results)\.json")
_NOTE = re.compile("readme|licen[cs]e|notes?\\b|requirements", re.IGNORECASE)


def data_suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def rows_folder(folder: Path) -> Path:
    """A liftrl run keeps its traces in traces/, and TRL in completions/, among much else."""
    inner = (folder / name for name in (TRACES_FOLDER, "completions"))
    return next((path for path in inner if path.is_dir() and any(path.iterdir())), folder)


def choose_split(name: str, available: Collection[str], split: str | None) -> str:
    if split is None and len(available) == 1:
        return next(iter(available))
    if (split or "train") in available:
        return split or "train"
    raise InputError(f"{name} has no {split or 'train'} split (found: {', '.join(available)}). Name one as the split.")


def data_files(folder: Path, split: str | None, *, mix_splits: bool) -> list[Path]:
    """In natural order. Without `mix_splits`, files named for different splits are never read together."""
    if (folder / "dataset_dict.json").is_file():
        splits = [path.parent.name for path in sorted(folder.glob("*/state.json"))]
        folder /= choose_split(str(folder), splits, split)
    if (folder / "state.json").is_file() and any(folder.glob("*.arrow")):
        return _saved_shards(folder)
    inner = rows_folder(folder)
    # The rest of a run's folder is known to hold no traces.
    others = _visible_files(inner if any((folder / name).is_file() for name in (RUN_FILE, DRIFT_FILE)) else folder)
    inside = [path for path in others if path.is_relative_to(inner) and path.is_file()]
    files = [path for path in inside if data_suffix(path) in DATA_SUFFIXES and not _METADATA.fullmatch(path.name)]
    # Beside other data, a text file is more likely a note than questions.
    files = files or [path for path in inside if data_suffix(path) == ".txt" and not _NOTE.match(path.name)]
    by_split: dict[str, list[Path]] = {}
    if split is not None or not mix_splits:
        for path in files:
            for name in dict.fromkeys((*SPLITS, split or "train")):
                if names_split(str(path.relative_to(inner)), name):
                    by_split.setdefault(name, []).append(path)
    if by_split and (split is not None or len(by_split) > 1):
        files = by_split[choose_split(str(folder), by_split, split)]
    unread = set(others).difference(files, *by_split.values())
    names = [str(path.relative_to(folder)) for path in others if path in unread]
    named = ", ".join(names[:_NAMED_AT_MOST] + ["..."] * (len(names) > _NAMED_AT_MOST))
    if not files:
        raise InputError(
            f"{folder} holds no data files (found: {named or 'none'}). Give files of: {', '.join(DATA_SUFFIXES)}, .txt."
        )
    if names:
        logger.warning("Not read in %s: %s. If one holds rows, give it by its own path.", folder, named)
    return files


def names_split(path: str, split: str) -> bool:
    return re.search(rf"(?<![a-z]){re.escape(split)}(?![a-z])", path, re.IGNORECASE) is not None


def _saved_shards(folder: Path) -> list[Path]:
    """`save_to_disk` lists its shards; other Arrow files beside them are caches."""
    try:
        return [folder / shard["filename"] for shard in json.loads((folder / "state.json").read_bytes())["_data_files"]]
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{folder / 'state.json'} does not list the data set's files. Save it again.") from error


def _visible_files(folder: Path) -> list[Path]:
    """Without images and what is hidden. A link to a folder is not followed, and counts as a file."""
    paths = (path for path in folder.rglob("*") if path.is_symlink() or not path.is_dir())
    visible = (
        path
        for path in paths
        if not any(part.startswith((".", "~$", "__MACOSX")) for part in path.relative_to(folder).parts)
    )
    return sorted((path for path in visible if data_suffix(path) not in _IMAGE_SUFFIXES), key=natural_order)


def natural_order(path: Path | str) -> list[tuple[int, str]]:
    return [(int(digits or -1), rest) for digits, rest in re.findall(r"(\d*)(\D*)", str(path))]
