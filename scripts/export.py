"""`liftrl export`: save a run's model as a folder that stands alone."""

import argparse

from liftrl.rewards.base.printable import printable
from liftrl.scripts.trace_flags import add_tags_flag


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("run", metavar="RUN_DIR", help="a finished run's folder, or one of a run's checkpoints")
    add("-o", "--output_dir", "--output", required=True, metavar="DIR", help="a new folder")
    add("--dtype", choices=("float32", "bfloat16", "float16"), help="default: one that keeps what was trained")
    add("--system_prompt", metavar="TEXT", help="for a run that does not record it; or 'default', or 'none'")
    add_tags_flag(parser)
    add("--base_model", metavar="MODEL", help="an adapter's base, if it has moved or the run does not name it")
    add("--model_revision", metavar="NAME", help="of a hub base (default: the run's)")
    add("--trust_remote_code", action="store_true", help="as in transformers; it is never taken from a run")


def run(args: argparse.Namespace) -> int:
    from liftrl.eval.export import export

    names = ("dtype", "system_prompt", "tags", "base_model", "model_revision", "trust_remote_code")
    folder = export(args.run, args.output_dir, **{name: getattr(args, name) for name in names})
    print(printable(f"Model: {folder}\nHow to prompt it: {folder / 'README.md'}", keep="\n"))
    return 0
