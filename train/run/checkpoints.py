"""Finding a run's checkpoints, and telling whole ones from half-written ones without loading them."""

import json
import re
import struct
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from liftrl.rewards.base.stored_files import CHECKPOINT_PREFIX, TRAINER_STATE_FILE

_CHECKPOINT = re.compile(rf"{CHECKPOINT_PREFIX}\d+")
_FSDP_SHARDS, _DEEPSPEED_SHARDS = "pytorch_model_fsdp", "global_step"


def list_checkpoints(directory: str | Path) -> list[Path]:
    """A run's `checkpoint-N` folders, whole or not, by step."""
    found = [path for path in Path(directory).glob(f"{CHECKPOINT_PREFIX}*") if _CHECKPOINT.fullmatch(path.name)]
    return sorted((path for path in found if path.is_dir()), key=checkpoint_step)


def last_whole_checkpoint(directory: str | Path) -> Path | None:
    """A run's latest checkpoint that can be evaluated. None if it has none."""
    return next((path for path in reversed(list_checkpoints(directory)) if not why_incomplete(path)), None)


def checkpoint_step(path: Path) -> int:
    return int(path.name.removeprefix(CHECKPOINT_PREFIX))


def read_trainer_state(checkpoint: Path) -> dict[str, Any]:
    return dict(json.loads((checkpoint / TRAINER_STATE_FILE).read_bytes()))


def is_last(checkpoint: Path) -> bool:
    state = read_trainer_state(checkpoint)
    return bool(state["global_step"] >= state["max_steps"])


def why_no_weights(folder: Path) -> str | None:
    """Why `from_pretrained` would find no weights in a folder. None if it would."""
    files = [*folder.glob("*.safetensors"), *folder.glob("*model*.bin")]
    if any(not file.name.startswith(_FSDP_SHARDS) for file in files):
        return None
    if any(folder.glob(f"{_FSDP_SHARDS}*")):
        return "it holds only FSDP's own files, which `accelerate merge-weights` turns into a model"
    if any(folder.glob(f"{_DEEPSPEED_SHARDS}*")):
        return "it holds only DeepSpeed's shards, which its zero_to_fp32.py turns into a model"
    return "it has no weights"


def why_own_files_incomplete(checkpoint: Path) -> str | None:
    """What is wrong with the files that `CheckpointFiles` added to a checkpoint. None if nothing is."""
    state = read_trainer_state(checkpoint)
    listed = (state.get("stateful_callbacks") or {}).get("CheckpointFiles") or {}
    # A run resumed without the callback carries an earlier checkpoint's list along.
    for name, size in listed.get("sizes", {}).items() if listed.get("step") == state.get("global_step") else ():
        if not (checkpoint / name).exists():
            return f"{name} is missing"
        if (checkpoint / name).stat().st_size != size:
            return f"{name} is cut short"
    return None


def why_incomplete(path: str | Path, need_optimizer: bool = False) -> str | None:
    """Why a checkpoint cannot be evaluated (or, with `need_optimizer`, resumed from). None if it can."""
    folder = Path(path)
    try:
        return _why_incomplete(folder, need_optimizer)
    except OSError as error:  # A live run may delete it while it is read.
        return f"it cannot be read ({error.strerror})"


def _why_incomplete(folder: Path, need_optimizer: bool) -> str | None:
    # The trainer writes its state last.
    if not (folder / TRAINER_STATE_FILE).exists():
        return f"{TRAINER_STATE_FILE} is missing"
    checks: dict[str, Callable[[Path], bool]] = {".json": _whole_json, ".safetensors": _whole_safetensors}
    if need_optimizer:
        checks |= dict.fromkeys((".pt", ".pth", ".bin"), zipfile.is_zipfile)
    for file in sorted([*folder.iterdir(), *folder.glob(f"{_DEEPSPEED_SHARDS}*/*")]):
        if file.suffix in checks and not checks[file.suffix](file):
            return f"{file.relative_to(folder)} is cut short"
    for index in folder.glob("*.index.json"):
        for shard in sorted(set(json.loads(index.read_bytes())["weight_map"].values())):
            if not (folder / shard).exists():
                return f"{shard} is missing"
    # DeepSpeed and FSDP keep weights and optimizer together, in shards of their own.
    sharded = any(folder.glob(f"{_DEEPSPEED_SHARDS}*")) or any(folder.glob(f"{_FSDP_SHARDS}*"))
    if (why := why_no_weights(folder)) and not (sharded and need_optimizer):
        return why
    if need_optimizer:
        if not (sharded or ((folder / "optimizer.pt").exists() and (folder / "scheduler.pt").exists())):
            return "it has no optimizer state"
        if not any(folder.glob("rng_state*.pth")):
            return "it has no random state"
        return why_own_files_incomplete(folder)
    return None


def _whole_json(file: Path) -> bool:
    try:
        json.loads(file.read_bytes())
    except ValueError:
        return False
    return True


def _whole_safetensors(file: Path) -> bool:
    """Whether the file is complete: the last tensor in the header must end where the file ends."""
    size = file.stat().st_size
    with file.open("rb") as stream:
        try:
            (length,) = struct.unpack("<Q", stream.read(8))
            header = json.loads(stream.read(min(length, size)))
        except (struct.error, ValueError):
            return False
    ends = [entry["data_offsets"][1] for name, entry in header.items() if name != "__metadata__"]
    return bool(size == 8 + length + max(ends, default=0))
