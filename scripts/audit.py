"""`liftrl audit`: measure lift, recovery and calibration on traces."""

import argparse
import json
import sys
from pathlib import Path

from liftrl.rewards.base.atomic import write_json, write_jsonl
from liftrl.rewards.base.errors import InputError
from liftrl.rewards.base.stored_files import (
    AB_FILE,
    AUDIT_FILE,
    DRIFT_FILE,
    EXAMPLES_FILE,
    REPORT_FILE,
    RUN_FILE,
    STUDY_FILE,
)
from liftrl.rewards.files.formats.folders import rows_folder
from liftrl.scripts.judge_flags import add_judge_flags, judge_sample_from_flags, labeller_from_flags, print_judge_usage
from liftrl.scripts.trace_flags import add_scorer_flag, add_trace_flags, scorers_from_flags, traces_from_flags


def _condition(word: str) -> tuple[str, str]:
    column, equals, value = word.partition("=")
    if not column or not equals:
        raise argparse.ArgumentTypeError(f"write COLUMN=VALUE, not {word!r}")
    return column, value


def _path(word: str) -> Path:
    return Path(word).expanduser()


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("traces", metavar="TRACES", help="a file, a folder or a hub data set")
    parser.add_argument("--baseline", metavar="TRACES", help="traces to measure amplification and the gap against")
    parser.add_argument("--by", metavar="COLUMN", help='repeat the analysis for each value; "a.b" is a nested column')
    for flag, meaning in {
        "--where": "keep only these rows; repeat it for more columns, or for more values of one",
        "--baseline_where": "the same for the baseline, which is taken from TRACES if --baseline is not given",
    }.items():
        parser.add_argument(flag, type=_condition, action="append", default=[], metavar="COLUMN=VALUE", help=meaning)
    parser.add_argument(
        "--lift-reference",
        "--lift_reference",
        choices=("evidence", "baseline", "paper"),
        default="evidence",
        help="whose lifts the gap uses (default: evidence, from both sides)",
    )
    parser.add_argument(
        "--corrected_by",
        action="append",
        default=[],
        metavar="BETTER",
        help="an annotated random sample of TRACES, whose labels correct the figures; repeat it for the baseline's",
    )
    add_scorer_flag(parser)
    output = parser.add_argument_group("output")
    output.add_argument("--json", action="store_true", help="print JSON in place of the tables")
    output.add_argument("--csv", type=_path, metavar="FILE", help="also write every figure, one per row")
    output.add_argument("--report", type=_path, metavar="DIR", help="also write audit.json and report.html there")
    add_trace_flags(parser)
    add_judge_flags(parser, sample=True)


def run(args: argparse.Namespace) -> int:
    from tqdm import tqdm

    from liftrl.eval.audit.analysis import audit_rows
    from liftrl.eval.audit.better_labels import better_labels
    from liftrl.eval.audit.csv_file import write_csv
    from liftrl.eval.audit.selection import select
    from liftrl.eval.audit.terminal import render

    _check_outputs(args)
    labeller, scorers = labeller_from_flags(args), scorers_from_flags(args)
    share = judge_sample_from_flags(args)
    better = better_labels([traces_from_flags(source, args) for source in args.corrected_by], labeller, share)
    rows = select(better.watch(traces_from_flags(args.traces, args)), _where(args.where), "sample")
    baseline_rows = None
    if args.baseline is not None or args.baseline_where:
        source = args.traces if args.baseline is None else args.baseline
        baseline_rows = select(better.watch(traces_from_flags(source, args)), _where(args.baseline_where), "baseline")
    result = audit_rows(
        tqdm(rows, unit=" rows", leave=False, disable=None, delay=1),
        baseline_rows and tqdm(baseline_rows, "baseline", unit=" rows", leave=False, disable=None, delay=1),
        args.by,
        lift_reference=args.lift_reference,
        labeller=None if share else labeller,
        regrade=args.regrade,
        workers=args.workers,
        seed=0,
        scorers=scorers,
        better=better,
    )
    print(json.dumps(result.to_json(), indent=2) if args.json else render(result))
    print_judge_usage(labeller)
    if args.csv:
        write_csv(args.csv, result)
    if args.report:
        from liftrl.eval.report import write_report

        write_json(args.report / AUDIT_FILE, result.to_json())
        write_jsonl(args.report / EXAMPLES_FILE, result.examples)
        print(f"Wrote {write_report(args.report)}", file=sys.stderr)
    return 0


def _where(conditions: list[tuple[str, str]]) -> dict[str, list[str]]:
    return {column: [value for name, value in conditions if name == column] for column, _ in conditions}


def _check_outputs(args: argparse.Namespace) -> None:
    """Refuse, before any work, an output that would destroy an input or be read as part of it next time."""
    outputs = [args.csv] if args.csv else []
    if args.report:
        if args.report.exists() and not args.report.is_dir():
            raise InputError(f"{args.report} is a file. Give --report a folder.")
        if any((args.report / name).exists() for name in (RUN_FILE, DRIFT_FILE, AB_FILE, STUDY_FILE)):
            raise InputError(
                f"{args.report} has a report of its own. Give another folder, such as {args.report}/audit."
            )
        outputs += [args.report / name for name in (AUDIT_FILE, EXAMPLES_FILE, REPORT_FILE)]
    for output in outputs:
        if output.exists() and not output.is_file():
            raise InputError(f"{output} is not a regular file. Give the path of a file to write.")
        for source in map(_path, filter(None, (args.traces, args.baseline, *args.corrected_by))):
            folder = rows_folder(source) if source.is_dir() else None
            if folder and output.resolve().is_relative_to(folder.resolve()):
                raise InputError(f"{output} is inside the input folder {folder}. Give an output path outside it.")
            inputs = folder.rglob("*") if folder else [source]
            if output.exists() and any(path.exists() and path.samefile(output) for path in inputs):
                raise InputError(f"{output} is an input. Give another output path.")
