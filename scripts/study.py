"""`liftrl study`: test whether a second pass helps a model, before training on it."""

import argparse
from pathlib import Path

from liftrl.rewards.base.errors import InputError
from liftrl.rewards.base.stored_files import STUDY_FILE, STUDY_FOLDER
from liftrl.scripts import sampling_flags as flags
from liftrl.train.run.lock import locked


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="a hub id, a model's or adapter's folder, or a run folder")
    add("--output_dir", type=Path, metavar="DIR", help="default, for a run folder: MODEL/study")
    add("--overwrite", action="store_true", help="replace a finished study, or an unfinished one with other settings")
    add("--cues", nargs="+", metavar="CUE", help="names of built-in cues, or your own text (default: all built-in)")
    add("--style", choices=("continue", "turn", "rewind"), action="append", help="default: continue; can be repeated")
    add(
        "--entropy_over",
        choices=("both", "thinking", "answer"),
        default="both",
        help="whose entropy counts (default: both)",
    )
    add("--temperature", type=flags.at_least(0, float), metavar="T", help="default: the run's, else 1")
    add("--second_max_tokens", type=flags.at_least(1), metavar="N", help="of a second pass (default: --max_tokens)")
    flags.add_sampling_flags(parser)


def run(args: argparse.Namespace) -> int:
    from liftrl.eval.runs.checkpoints import adapter_base, locate_model

    model, base_model, run = locate_model(args.model, args.base_model)
    directory = args.output_dir or (run and run / STUDY_FOLDER)
    if directory is None:
        raise InputError("There is no run folder to write to. Name a folder with --output_dir.")
    verifier = flags.verifier_from_flags(args, run)
    rows = flags.problems_from_flags(args, run, verifier)
    sampling = flags.sampling_from_flags(args, run, args.temperature)
    if sampling.samples < 2 or sampling.temperature == 0:
        raise InputError(
            "The control for a cue is another sample of the same problem. Give --samples 2 or more, and a "
            "--temperature above 0."
        )
    with locked(directory, "study"):
        if (directory / STUDY_FILE).exists() and not args.overwrite:
            raise InputError(f"{directory} already holds a study. Give another --output_dir, or add --overwrite.")

        from liftrl.eval.report import write_report
        from liftrl.eval.runs.saved.model import SavedModel
        from liftrl.eval.runs.saved.profile import Profile
        from liftrl.eval.study.passes import Design
        from liftrl.eval.study.run import study
        from liftrl.eval.study.terminal import study_text
        from liftrl.train.prompts import SYSTEM_PROMPT
        from liftrl.train.reconsider.styles import CUES, Style

        codec = flags.codec_from_flags(args, run, model, base_model)
        styles: list[Style] = list(dict.fromkeys(args.style or ["continue"]))
        if "turn" in styles and not codec.chats:
            raise InputError(f"{model} has no chat template, so it cannot take a new turn. Use --style continue.")
        problems = flags.prompted(rows, args, run, codec, SYSTEM_PROMPT, verifier)
        cues = list(dict.fromkeys(args.cues or CUES))
        design = Design(sampling, cues, styles, args.entropy_over, args.second_max_tokens or sampling.max_tokens)
        saved = SavedModel(model, base_model or adapter_base(Path(model)), flags.hub_options(args, run), Profile())
        backend = flags.backend_from_flags(args, run)
        result = study(directory, saved, backend, codec, problems, design, verifier, args.overwrite)
    print(study_text(result), end="\n\n")
    print(f"Report: {write_report(directory)}")
    return 0
