"""Writes options.md and commands.md from the code's docstrings, defaults and flags. `make reference` runs it."""

import argparse
import importlib
import inspect
import json
import re
from pathlib import Path

from liftrl.eval import DriftCallback
from liftrl.rewards import JudgeConfig, LiftReward
from liftrl.rewards.scorers.critic import Critic
from liftrl.rewards.scorers.prm import ProcessRewardModel
from liftrl.rewards.scorers.progress import Progress
from liftrl.rewards.scorers.references import References
from liftrl.rewards.scoring.config import RewardConfig
from liftrl.scripts.main import COMMANDS
from liftrl.train import Reconsider
from liftrl.train.config.drift import DriftConfig, SetConfig
from liftrl.train.config.sections import DataConfig, GeneratorConfig, WarmupConfig
from liftrl.train.reconsider.config import ReconsiderConfig

GENERATED = "<!-- Written by `make reference`. Edit the code's docstrings and flags, and not this page. -->"
# A heading, the class whose docstring describes the options, and any other class that defines some of them.
SECTIONS = [
    ("Data", DataConfig),
    ("`reward:` and `LiftReward`", LiftReward, RewardConfig),
    ("`reward.critic`", Critic),
    ("`reward.references`", References),
    ("`reward.scorers.progress`", Progress),
    ("`reward.scorers.prm`", ProcessRewardModel),
    ("`reconsider:` and `Reconsider`", Reconsider, ReconsiderConfig),
    ("`DriftCallback`", DriftCallback),
    ("`drift:`", DriftConfig),
    ("`drift.sets.NAME`", SetConfig),
    ("`judge:` and `JudgeConfig`", JudgeConfig),
    ("`warmup:`", WarmupConfig),
    ("`generator:`", GeneratorConfig),
]


def table(header, rows):
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))


def defaults_of(kind):
    parameters = inspect.signature(kind).parameters.values()
    return {each.name: each.default for each in parameters if each.kind is not each.VAR_KEYWORD}


def shown(default):
    """A default as a config spells it. The description gives one that is long or depends on other settings."""
    plain = isinstance(default, bool | int | float | str | tuple) and 0 < len(str(default)) < 60
    return "`{}`".format(json.dumps(default).replace('"', "")) if plain else ""


def options_table(documented, *others):
    defaults = {name: value for kind in (documented, *others) for name, value in defaults_of(kind).items()}
    block = inspect.getdoc(documented).partition("Args:\n")[2].partition("\n\n")[0]
    found = re.findall(r"^ {4}(\w[\w, ]*): (.*(?:\n {8}.*)*)", block, re.MULTILINE)
    entries = [(names.split(", "), text) for names, text in found]
    if odd := {name for names, _ in entries for name in names} ^ defaults.keys():
        raise SystemExit(f"The docstring of {documented.__name__} and its options differ in: {', '.join(sorted(odd))}")
    rows = []
    for names, text in entries:
        values = [shown(defaults[name]) for name in names]
        default = ", ".join(values) if all(values) else ""
        rows.append([", ".join(f"`{name}`" for name in names), default, " ".join(text.split())])
    return table(["Option", "Default", "Meaning"], rows)


def options_page():
    parts = [
        "# Options",
        GENERATED,
        "These are liftrl's keys of a [config](../train.md#the-config), and the arguments of its classes.",
    ]
    for heading, *kinds in SECTIONS:
        parts += [f"## {heading}", options_table(*kinds)]
    return "\n\n".join(parts) + "\n"


def flag_row(action):
    if not action.help:
        raise SystemExit(f"--{action.dest} has no help.")
    value = "" if action.nargs == 0 else action.metavar or "\\|".join(action.choices or [action.dest.upper()])
    words = [", ".join(action.option_strings), value + " ..." * (action.nargs == "+")]
    return f"`{' '.join(filter(None, words))}`", action.help.replace("%%", "%")


def commands_page():
    """A group of flags that several commands share is listed under the first."""
    parts = ["# Commands", GENERATED, "Every command also takes `--plugin FILE.py`, for [your own code](extending.md)."]
    listed = {}
    for name, summary in COMMANDS.items():
        parser = argparse.ArgumentParser(add_help=False)
        importlib.import_module(f"liftrl.scripts.{name}").add_arguments(parser)
        rows, shared, notes = [], [], [parser.epilog]
        for group in parser._action_groups:
            own = tuple(map(flag_row, group._group_actions))
            if len(own) > 1 and (first := listed.setdefault(own, name)) != name:
                flags = [each.option_strings[0] for each in group._group_actions]
                shared.append(f"`{flags[0]}` to `{flags[-1]}` of [{first}](#{first})")
            else:
                rows += own
                notes.append(group.description and f"{group.title.capitalize()}: {group.description}")
        notes.append(shared and f"It also takes the flags {'; '.join(shared)}.")
        parts += [
            f"## {name}",
            f"{summary[0].upper()}{summary[1:]}.",
            table(["Argument", "Meaning"], rows),
            *filter(None, notes),
        ]
    return "\n\n".join(parts) + "\n"


PAGES = {"options.md": options_page, "commands.md": commands_page}

if __name__ == "__main__":
    for page, write in PAGES.items():
        Path(__file__).with_name(page).write_text(write(), encoding="utf-8")
