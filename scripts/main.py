"""The `liftrl` command. A subcommand's module is imported only when it is asked for, so `--help` is instant."""

import argparse
import importlib
import logging
import os
import sys
import traceback
from collections.abc import Sequence
from types import ModuleType

COMMANDS = {
    "check": "say whether a run can learn, before it starts",
    "train": "fine-tune with GRPO, from a config file or a recipe",
    "annotate": "label each trace of a file",
    "audit": "measure lift, recovery and calibration on traces",
    "agreement": "compare labellers on the same traces",
    "track": "evaluate every checkpoint of a TRL run",
    "study": "test whether reconsideration helps a model",
    "probe": "look for behaviours in a model's hidden states",
    "ab": "train and compare reward variants",
    "report": "write one HTML file for a run, an audit or an A/B test",
    "export": "save a run's model as a folder that stands alone",
    "generate": "answer problems, each with a confidence",
}


def parse(words: Sequence[str]) -> tuple[ModuleType, argparse.Namespace]:
    """The subcommand's module, and its arguments."""
    parser = argparse.ArgumentParser(
        prog="liftrl", description="Lift-weighted rewards, gated reconsideration and behaviour drift for GRPO."
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    parsers = {
        name: commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        for name, summary in COMMANDS.items()
    }
    if not words or words[0] not in COMMANDS:
        parser.parse_args(words)  # Prints help or an error, and exits.

    module = importlib.import_module(f"liftrl.scripts.{words[0]}")
    command = parsers[words[0]]
    module.add_arguments(command)
    command.add_argument(
        "--plugin",
        action="append",
        default=[],
        metavar="FILE.py",
        help="your own behaviours, checkers or reward variants",
    )
    if getattr(module, "TAKES_OVERRIDES", False):
        args, overrides = command.parse_known_args(words[1:])
        args.overrides = overrides
    else:
        args = command.parse_args(words[1:])
    return module, args


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    module, args = parse(words)

    from liftrl.rewards.base.errors import InputError
    from liftrl.rewards.base.plugins import load_plugins
    from liftrl.rewards.base.printable import printable
    from liftrl.rewards.base.secrets import hide

    _hide_secrets_in_output()
    try:
        load_plugins(args.plugin)
        return int(module.run(args))
    except BrokenPipeError:  # As in `liftrl audit ... | head`. Python would complain again when it flushes.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (InputError, OSError) as error:
        # A message may quote a user's file, whose control characters must not reach the terminal.
        print(printable(hide(f"liftrl {words[0]}: {error}"), keep="\n"), file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130


def _hide_secrets_in_output() -> None:
    """W&B and `liftrl ab` store what a command prints, and any library may quote a server's address."""
    from liftrl.rewards.base.secrets import hide

    class Record(logging.LogRecord):
        def getMessage(self) -> str:
            return hide(super().getMessage())

    logging.setLogRecordFactory(Record)
    sys.excepthook = lambda *error: sys.stderr.write(hide("".join(traceback.format_exception(*error))))
