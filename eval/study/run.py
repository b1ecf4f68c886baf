"""A reconsideration study: would a second pass help this model, and under which gate?"""

import inspect
import os
import sys
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import Any

import msgspec
from tqdm import tqdm

from liftrl.eval.runs.backend import Backend
from liftrl.eval.runs.evaluation import Problem, storable, storable_columns
from liftrl.eval.runs.saved.identity import digest, hash_of, identity
from liftrl.eval.runs.saved.model import SavedModel
from liftrl.eval.study.passes import Design, StudiedSample, sample_passes
from liftrl.eval.study.result import study_result, trace_rows
from liftrl.rewards.base.atomic import write_json, write_jsonl
from liftrl.rewards.base.errors import InputError
from liftrl.rewards.base.stored_files import STUDY_FILE, STUDY_TRACES_FILE, read_stored_rows
from liftrl.rewards.grading import Verifier
from liftrl.rewards.records import FORMAT_VERSION
from liftrl.train.sampling.codec import Codec

# An unfinished study: a line with its settings, and then a line for each batch of problems.
PARTIAL_FILE = "study.partial.jsonl"


def study(
    directory: Path,
    model: SavedModel,
    backend: Backend,
    codec: Codec,
    problems: Sequence[Problem],
    design: Design,
    verifier: Verifier | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Give every first pass every cue in every style, going on where an unfinished study in `directory` ends.

    Returns `study.json`'s content. Hold the folder's lock meanwhile.
    """
    problems = list({problem.id: problem for problem in problems}.values())  # A repeat is no new evidence.
    backend.require_room(model.path, model.base, codec, problems, design.sampling.max_tokens)
    partial, settings = directory / PARTIAL_FILE, _settings(model, backend, codec, problems, design, verifier)
    samples = _resumed(partial, settings, overwrite)
    done, size = len(samples) // design.sampling.samples, max(backend.samples_at_once // design.sampling.samples, 1)
    if done:
        print(f"Resuming after {done} of {len(problems)} problems.", file=sys.stderr)
    if done < len(problems):
        with closing(backend), tqdm(total=len(problems), initial=done, unit=" problems", disable=None) as bar:
            sampler = backend.open(model.path, model.base, codec)
            for start in range(done, len(problems), size):
                batch = problems[start : start + size]
                new = sample_passes(batch, start, sampler, codec, design, verifier)
                if not start:
                    write_jsonl(partial, [{"format_version": FORMAT_VERSION, "settings": settings}])
                _append(partial, new)
                samples += new
                bar.update(len(batch))
                if bar.disable:  # A log gets whole lines.
                    print(f"Studied {start + len(batch)} of {len(problems)} problems.", file=sys.stderr, flush=True)

    result = study_result(samples, design) | {"model": model.path}
    result |= {name: settings[name] for name in ("filters", "correctness", "right_at") if settings.get(name)}
    (directory / STUDY_FILE).unlink(missing_ok=True)  # An earlier study's must never stand beside these traces.
    write_jsonl(directory / STUDY_TRACES_FILE, trace_rows(problems, samples, design))
    write_json(directory / STUDY_FILE, result)
    partial.unlink()
    return result


def _settings(
    model: SavedModel,
    backend: Backend,
    codec: Codec,
    problems: Sequence[Problem],
    design: Design,
    verifier: Verifier | None,
) -> dict[str, Any]:
    """All that the passes depend on. The batch size is not among it, so that it can be lowered after a crash."""
    asked = asdict(design)
    settings = {
        **identity(model, codec, backend.engine_args),
        "problems": hash_of([(each.id, storable(each.prompt), each.gold) for each in problems]),
        "images": digest(image.tobytes() for each in problems for image in each.images),
        "tags": hash_of(codec.tags),
        "chat_template_kwargs": hash_of(codec.chat_template_kwargs),
        "backend": backend.name,
        "filters": backend.filters,
        **asked.pop("sampling"),
        **asked,
    }
    if verifier:
        module = inspect.getmodule(getattr(verifier.function, "func", verifier.function))
        source = getattr(module, "__file__", None)
        settings |= {
            "correctness": verifier.name,
            "right_at": verifier.right_at,
            "correctness_code": source and digest([Path(source).read_bytes()]),
            "columns": hash_of([storable_columns(each.row) for each in problems]),
        }
    return settings


def _resumed(partial: Path, settings: Mapping[str, Any], overwrite: bool) -> list[StudiedSample]:
    """The samples so far. A last line that a crash tore is cut off."""
    anew = "or add --overwrite to start anew."
    try:
        head, *batches = read_stored_rows(partial, appended=True) or [{"settings": settings}]
        began_with = dict(head["settings"])
        samples = msgspec.convert([each for batch in batches for each in batch["samples"]], list[StudiedSample])
    except (InputError, KeyError, TypeError, msgspec.ValidationError) as error:
        if overwrite:
            return []
        raise InputError(f"{partial} cannot be resumed ({error}). Restore it, {anew}") from None
    if changed := [name for name in {**began_with, **settings} if began_with.get(name) != settings.get(name)]:
        if overwrite:
            return []
        raise InputError(
            f"{partial.parent} holds an unfinished study that was made with other settings ({', '.join(changed)}). "
            f"Undo the change to resume it, give another --output_dir, {anew}"
        )
    if samples:
        os.truncate(partial, partial.read_bytes().rindex(b"\n") + 1)
    return samples


def _append(partial: Path, samples: Sequence[StudiedSample]) -> None:
    with partial.open("ab") as file:
        file.write(msgspec.json.encode({"samples": samples}) + b"\n")
        file.flush()
        os.fsync(file.fileno())
