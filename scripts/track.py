"""`liftrl track`: evaluate the base model and every checkpoint of a TRL run."""

import argparse
import sys
import time
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from liftrl.rewards.base.errors import InputError
from liftrl.rewards.base.stored_files import (
    CHECKPOINT_PREFIX,
    HELD_OUT_FILE,
    INSIGHT_FILE,
    TRACK_FOLDER,
    TRAINER_STATE_FILE,
    read_run,
)
from liftrl.scripts import sampling_flags as flags
from liftrl.scripts.judge_flags import add_judge_flags, judge_sample_from_flags, labeller_from_flags, print_judge_usage
from liftrl.train.run.lock import locked

if TYPE_CHECKING:
    from liftrl.eval.drift.track import Tracker
    from liftrl.eval.runs.checkpoints import Checkpoint
    from liftrl.rewards.grading import Verifier


Rows = list[dict[str, Any]]


def _named_source(word: str) -> tuple[str, str]:
    name, _, source = word.partition("=")
    if not source:
        raise argparse.ArgumentTypeError(f"write NAME=SOURCE, as in ood=ood.jsonl, not {word!r}")
    return name, source


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add, fraction = parser.add_argument, flags.at_least(0, float)
    add("run", type=Path, metavar="RUN_DIR", help="a trainer's output_dir")
    add("--output_dir", type=Path, metavar="DIR", help="default: RUN_DIR/track")
    add("--temperatures", type=fraction, nargs="+", metavar="T", help="default: the run's, else 1")
    add(
        "--set",
        type=_named_source,
        action="append",
        default=[],
        metavar="NAME=SOURCE",
        help="a further set of problems",
    )
    add("--watch", action="store_true", help="wait for new checkpoints until the run ends")
    add("--poll_seconds", type=fraction, default=30, metavar="S", help="with --watch (default: 30)")
    add("--lift_reference", "--lift-reference", choices=("evidence", "baseline", "paper"), help="default: the run's")
    add("--aha_thresholds", type=fraction, nargs=3, default=(), metavar="DELTA", help="default: 0.13 0.13 0")
    add("--report_to", choices=("wandb", "none"), default="wandb", help="default: wandb, offline if need be")
    flags.add_sampling_flags(parser)
    add_judge_flags(parser, sample=True)


def run(args: argparse.Namespace) -> int:
    from liftrl.eval.runs.checkpoints import saved_models

    run = args.run
    if not run.is_dir():
        raise InputError(f"{run} is not a folder. Give the output_dir of a TRL run.")
    if (run / TRAINER_STATE_FILE).exists() and run.name.startswith(CHECKPOINT_PREFIX):
        raise InputError(f"{run} is one checkpoint. Give the run's folder, {run.parent}.")
    judge_sample_from_flags(args)
    verifier = flags.verifier_from_flags(args, run)
    sets = _read_sets(args, verifier)
    tracker = None
    named: set[str] = set()
    with ExitStack() as cleanup:
        while True:
            # Read first: a run that ends in between would otherwise lose its last checkpoint.
            status = read_run(run).get("status")
            checkpoints, broken = saved_models(run)
            for name in sorted(broken.keys() - named):
                print(f"Skipping {run / name}: {broken[name]}.", file=sys.stderr)
            named |= broken.keys()
            ended = status == "finished" or any(checkpoint.last for checkpoint in checkpoints)
            last_look = ended or not args.watch
            if checkpoints:
                if tracker is None:
                    tracker = _tracker(args, sets, checkpoints[-1], cleanup)
                    tracker.retry_labels(checkpoints)
                if tracker.catch_up(checkpoints) or last_look:
                    _conclude(args, tracker)
            elif last_look:
                raise InputError(f"{run} has no whole checkpoint-N folder. Train with save_steps, or add --watch.")
            if last_look:
                return 0
            time.sleep(args.poll_seconds)


def _read_sets(
    args: argparse.Namespace, verifier: "Verifier | None"
) -> dict[str | None, tuple[Rows, argparse.Namespace]]:
    """Each set's rows, and the flags as they apply to it. --dataset_name takes the place of all the run's own."""
    from liftrl.eval.runs.files import stored_sets
    from liftrl.train.config.drift import check_set_names

    given = dict(args.set)
    own = {} if args.dataset_name else stored_sets(args.run, HELD_OUT_FILE)
    check_set_names([*(name for name, _ in args.set), *(name for name in own if name and name not in given)], "--set")
    sets: dict[str | None, tuple[Rows, argparse.Namespace]] = {}
    if args.dataset_name or not (own or given):
        sets[None] = flags.problems_from_flags(args, args.run, verifier), args
    sets |= {
        name: (flags.problems_from_flags(args, folder, verifier), args)
        for name, folder in own.items()
        if name not in given
    }
    # These flags describe the unnamed set's source, and another is read by its own columns.
    unset = {key: None for key in vars(args) if key.startswith("dataset_") or key.endswith(("_column", "encoding"))}
    for name, source in given.items():
        its_args = argparse.Namespace(**vars(args) | unset | {"dataset_name": source})
        sets[name] = flags.problems_from_flags(its_args, None, verifier), its_args
    return sets


def _tracker(
    args: argparse.Namespace,
    sets: Mapping[str | None, tuple[Rows, argparse.Namespace]],
    latest: "Checkpoint",
    cleanup: ExitStack,
) -> "Tracker":
    from liftrl.eval.runs.checkpoints import find_base_model

    run, labeller = args.run, labeller_from_flags(args)
    verifier = flags.verifier_from_flags(args, run)  # With --watch, the run may have said more of itself by now.
    base_model = args.base_model or find_base_model(run)
    if base_model is None:
        raise InputError(f"Nothing in {run} names the model that training started from. Give it with --base_model.")

    directory = args.output_dir or run / TRACK_FOLDER
    cleanup.enter_context(locked(directory, "track"))

    from liftrl.eval.drift.track import Tracker
    from liftrl.eval.runs.false_steps import step_checker
    from liftrl.eval.runs.files import read_drift_settings, set_folder, stored_sets, track_folders
    from liftrl.eval.runs.saved.from_run import evaluated_with, run_config
    from liftrl.train.wandb_run import finish_run

    # Where no flag says otherwise, a folder keeps the settings that it began with, and a new one takes the run's.
    tracked = {
        name: read_drift_settings(folder)
        for one in track_folders(directory).values()
        for name, folder in stored_sets(one).items()
    }
    began = next(iter(tracked.values()), None)
    defaults = began or evaluated_with(run) or run_config(run).get("drift") or {}
    backend = flags.backend_from_flags(args, run, began.get("filters", {}) if began else None)
    cleanup.callback(backend.close)
    if args.report_to == "wandb":
        cleanup.callback(finish_run)
    codec = flags.codec_from_flags(args, run, str(latest.path), base_model)
    problems = {name: flags.prompted(*one, run, codec, None, verifier) for name, one in sets.items()}
    samplings = [flags.sampling_from_flags(args, run, each) for each in dict.fromkeys(args.temperatures or [None])]
    if args.seed is None:
        samplings = [replace(each, seed=defaults.get("seed", 0)) for each in samplings]
    limits: dict[str | None, int] = {}
    for name, own in problems.items():
        evaluated = tracked.get(name) or read_drift_settings(set_folder(run, name))
        limits[name] = args.max_tokens or evaluated.get("max_tokens") or samplings[0].max_tokens
        backend.require_room(str(latest.path), base_model, codec, own, limits[name])
    print(
        f"Tracking {run} from {base_model}: {sum(map(len, problems.values()))} problems, "
        f"{samplings[0].samples} samples each, up to {max(limits.values())} tokens.",
        file=sys.stderr,
    )
    return Tracker(
        directory=directory,
        base_model=base_model,
        problems=problems.get(None, []),
        sets={name: found for name, found in problems.items() if name is not None},
        samplings=samplings,
        labeller=labeller,
        codec=codec,
        backend=backend,
        lift_reference=args.lift_reference or defaults.get("lift_reference") or "evidence",
        verifier=verifier,
        limits=limits,
        to_wandb=args.report_to == "wandb",
        judge_sample=args.judge_sample,
        on_row=_print_progress,
        checker=step_checker(run_config(run).get("reward")),
    )


def _print_progress(temperature: float, row: Mapping[str, Any]) -> None:
    of_set = "" if row["set"] is None else f" on the set {row['set']}"
    print(f"Evaluated step {row['step']} at temperature {temperature:g}{of_set}.", file=sys.stderr)


def _conclude(args: argparse.Namespace, tracker: "Tracker") -> None:
    from liftrl.eval.drift.insight import Thresholds, insight
    from liftrl.eval.drift.terminal import drift_text, insight_text
    from liftrl.eval.report import log_report, write_report
    from liftrl.eval.runs.files import read_drift, stored_sets, track_folders
    from liftrl.rewards.base.atomic import write_json

    result = insight(tracker.traces(), Thresholds(*args.aha_thresholds))
    write_json(tracker.directory / INSIGHT_FILE, result)
    for temperature, folder in track_folders(tracker.directory).items():
        for name, found in stored_sets(folder).items():
            print(drift_text(temperature, read_drift(found), name), end="\n\n")
    print(insight_text(result), end="\n\n")
    print_judge_usage(tracker.labeller)
    print(f"Report: {write_report(tracker.directory)}", flush=True)
    if tracker.to_wandb:
        log_report(tracker.directory)
