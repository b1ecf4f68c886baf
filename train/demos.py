"""Worked examples for the supervised warm-up."""

import random
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from liftrl.rewards.checkers.gold import for_scorers, gold_from_row, gold_texts
from liftrl.rewards.parsing.respelling import respell
from liftrl.rewards.parsing.thinking import split_thinking
from liftrl.rewards.parsing.trace import parse_trace
from liftrl.rewards.records import STANDARD_TAGS, Tags, Text

ABSTENTION = "not enough information"
_WHY_ABSTAIN = "The problem leaves out something that the answer depends on."


@dataclass(frozen=True)
class Demo:
    prompt: Text
    first: str
    reply: str | None = None  # What follows a cue.
    learn_first: bool = True
    images: Sequence[Any] = field(default=(), repr=False)
    given: str = ""  # Stands before `first`, and is not learned.


def random_confidence(rng: random.Random) -> str:
    """The warm-up teaches only that a confidence is stated. What it should be is left to GRPO."""
    return f"0.{rng.randrange(10)}"


@dataclass(frozen=True)
class Worked:
    """A problem's working, and the answer that it comes to."""

    working: str
    answer: str
    marks: tuple[str, str] = STANDARD_TAGS.thinking  # A model that has thinking marks of its own keeps them.

    def demo(self, row: Mapping[str, Any], rng: random.Random) -> Demo:
        """In the trace format. One in ten replies to a cue."""

        def rest() -> str:
            stated = f"<answer>{self.answer}</answer>\n<confidence>{random_confidence(rng)}</confidence>"
            return f"\n{self.working}\n{self.marks[1]}\n{stated}"

        reply = rest() if rng.random() < 0.1 else None
        return Demo(row["prompt"], self.marks[0] + rest(), reply, images=row.get("images") or ())


def without_answer_line(working: str) -> str:
    """Without GSM8K's closing `#### 18`, which models imitate. A Markdown heading further up stays."""
    return re.sub(r"####.*\Z", "", working.strip()).strip()


def row_working(row: Mapping[str, Any], tags: Tags | None = None) -> str:
    """The working in a row's `solution`, which may be in the user's marks. Empty if it only gives the answer."""
    solution = for_scorers(gold_from_row(row)).solution or ""
    solution = respell(solution, tags)[0] if tags else solution
    solution = without_answer_line(re.sub(r"<<[^<>]*>>", "", solution))  # GSM8K's calculator notes.
    return parse_trace(solution).thinking if split_thinking(solution).thinking or "<answer>" in solution else solution


def demo_from_row(
    row: Mapping[str, Any], rng: random.Random, template: str | None = None, tags: Tags | None = None
) -> Demo:
    """A problem's worked solution and gold answer in the trace format.

    A `template` takes the format's place, and has no replies.
    """
    working = row_working(row, tags)
    answer = ABSTENTION if row.get("unanswerable") else gold_texts(row["answer"])[0]
    if template is None:
        return Worked(working or (_WHY_ABSTAIN if row.get("unanswerable") else ""), answer).demo(row, rng)
    confidence = random_confidence(rng)
    parts = {"solution": working, "answer": answer, "confidence": confidence, "percent": f"{float(confidence):.0%}"}
    written = re.sub(r"\{(solution|answer|confidence|percent)\}", lambda field: parts[field[1]], template)
    return Demo(row["prompt"], written, images=row.get("images") or ())
