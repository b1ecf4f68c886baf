"""`liftrl probe`: look for behaviours and correctness in a model's hidden states."""

import argparse
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from liftrl.rewards.base.errors import InputError
from liftrl.rewards.base.printable import printable
from liftrl.rewards.base.stored_files import HELD_OUT_FILE, PROBE_FILE
from liftrl.scripts import sampling_flags as flags
from liftrl.scripts.judge_flags import add_judge_flags, labeller_from_flags, print_judge_usage
from liftrl.scripts.random_rows import random_rows
from liftrl.scripts.trace_flags import add_trace_flags

if TYPE_CHECKING:
    from liftrl.eval.probe.linear import Readings
    from liftrl.rewards.files.traces import TraceRow
    from liftrl.train.sampling.codec import Codec
    from liftrl.train.sampling.context import Prompt


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add, count = parser.add_argument, flags.at_least(1)
    add("model", metavar="MODEL", help="a hub id, a model's or adapter's folder, or a run folder")
    add("traces", nargs="?", metavar="TRACES", help="as for audit (default, for a run folder: its last evaluation)")
    add("--output_dir", type=Path, metavar="DIR", help="for probe.json (default: the run folder, else this one)")
    add("--overwrite", action="store_true", help="replace a probe.json that is there")
    add("--max_traces", type=count, default=2000, metavar="N", help="a random choice of this many (default: 2000)")
    add("--max_tokens", type=count, default=4096, metavar="N", help="read of each completion (default: 4096)")
    add("--seed", type=flags.at_least(0), default=0, metavar="N", help="default: 0")
    flags.add_model_flags(parser)
    add_trace_flags(parser)
    add_judge_flags(parser)


def run(args: argparse.Namespace) -> int:
    from liftrl.eval.runs.checkpoints import locate_model
    from liftrl.eval.runs.files import last_traces
    from liftrl.rewards.annotate import annotate_rows

    model, base_model, run = locate_model(args.model, args.base_model)
    flags.refuse_episodes(args, run)
    source = args.traces or (run and last_traces(run))
    if source is None:
        raise InputError(f"{args.model} holds no evaluation. Name a file of traces after it.")
    output = (args.output_dir or run or Path()) / PROBE_FILE
    _refuse_to_replace(output, args)
    rows = random_rows(str(source), args, args.max_traces)
    labeller = labeller_from_flags(args)
    codec = flags.codec_from_flags(args, run, model, base_model)
    prompts = _prompts(args, model, base_model, run, codec, rows)
    labelled = annotate_rows(rows, labeller, regrade=args.regrade, relabel=bool(args.judge_model), workers=args.workers)
    annotations = [annotation for _, annotation in labelled]
    print_judge_usage(labeller)
    output.parent.mkdir(parents=True, exist_ok=True)  # Fail now, not after the work.

    from tqdm import tqdm

    from liftrl.eval.probe.linear import probe
    from liftrl.eval.probe.terminal import probe_text
    from liftrl.eval.stats.table import TraceTable
    from liftrl.rewards.base.atomic import write_json
    from liftrl.rewards.records import FORMAT_VERSION

    table = TraceTable.from_annotations([row.problem_id for row in rows], annotations, [None] * len(rows))
    readings = _read(args, model, base_model, run, codec, rows, prompts, table.prompt)
    targets = tqdm({"correct": table.correct, **table.behaviors}.items(), unit=" labels", leave=False, disable=None)
    result = {
        "format_version": FORMAT_VERSION,
        "model": model,
        "source": str(source),
        "labeller": "+".join(table.labellers),
        "traces": len(rows),
        "problems": len(table.problem_ids),
        "targets": [probe(name, labels_N, readings, args.seed) for name, labels_N in targets],
    }
    print(probe_text(result), end="\n\n")
    _refuse_to_replace(output, args)  # Another probe may have finished meanwhile.
    write_json(output, result)
    print(f"Wrote {output}")
    return 0


def _refuse_to_replace(output: Path, args: argparse.Namespace) -> None:
    if output.exists() and not args.overwrite:
        raise InputError(f"{output} is already there. Give another --output_dir, or add --overwrite.")


def _prompts(
    args: argparse.Namespace, name: str, base: str | None, run: Path | None, codec: "Codec", rows: list["TraceRow"]
) -> list["Prompt"]:
    """Each row's prompt as the model reads it. Those that fill its context are refused, before any work is done."""
    from liftrl.eval.runs.backend import Backend
    from liftrl.train.prompts import with_system_prompt
    from liftrl.train.sampling.context import named, too_long

    pictures = _held_out_images(run) if codec.takes_images and args.traces is None else {}
    as_turn = codec.chats and not args.plain_prompts and args.traces is not None
    prompts: list[Prompt] = [
        (
            row.place,
            with_system_prompt(row.prompt, None) if as_turn and row.prompt else row.prompt or "",
            pictures.get(row.problem_id) or row.images,
        )
        for row in rows
    ]
    context = Backend(**flags.hub_options(args, run)).context(name, base)
    if context and (long := too_long((each for each in prompts if each[1]), codec, context - 1, context)):
        raise InputError(
            f"The model's context of {context:,} tokens has no room for a trace after {named(long, context)}. Remove "
            "these rows, or use a model with a longer context."
        )
    return prompts


def _read(
    args: argparse.Namespace,
    name: str,
    base: str | None,
    run: Path | None,
    codec: "Codec",
    rows: list["TraceRow"],
    prompts: list["Prompt"],
    prompt_N: Any,
) -> "Readings":
    import numpy as np
    from tqdm import tqdm

    from liftrl.eval.probe.hidden_states import read_states
    from liftrl.eval.probe.linear import Readings
    from liftrl.rewards.parsing.messages import completion_text
    from liftrl.train.sampling.models import load_model

    model, _ = load_model(name, base, **flags.hub_options(args, run))
    states, tokens, cut = [], [], []
    for row, (_, prompt, images) in zip(tqdm(rows, unit=" traces", leave=False, disable=None), prompts, strict=True):
        text = completion_text(row.completion)
        try:
            states_LD, ids, whole = read_states(model, codec, prompt, text, images, args.max_tokens)
        except InputError as error:
            raise InputError(f"{row.place}: {error}") from None
        states.append(states_LD)
        tokens.append(ids)
        cut += [row.place] * (not whole)
    if cut:
        which = printable("; ".join(cut[:10] + ["..."] * (len(cut) > 10)))
        print(f"{len(cut)} traces were read only up to --max_tokens, or the model's context: {which}", file=sys.stderr)
    return Readings(np.stack(states), tokens, prompt_N)


def _held_out_images(run: Path | None) -> dict[str, list[Any]]:
    """Stored traces hold no pictures; the run's problems do."""
    from liftrl.rewards.files.problems import read_problems

    if run is None or not (run / HELD_OUT_FILE).exists():
        return {}
    return {row["problem_id"]: row.get("images") or [] for row in read_problems(run / HELD_OUT_FILE)}
