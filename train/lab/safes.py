"""A generated task with tools: read the note beside a safe, and enter the code.

Half of the notes are smudged, and such a note is right one time in four. So by construction the best accuracy is 62.5%,
and only a tool's result says how sure the model may be. The problems have no gold answer: the environment grades.
"""

import random
from typing import Any

from liftrl.train.demos import Demo, random_confidence
from liftrl.train.lab.split import is_held_out

QUESTION, CLEAR, SMUDGED, ENTERED = "Open safe ", "It clearly says ", "It is smudged, and may say ", "Entered."
READ = '<tool_call>{"name": "read_note", "arguments": {}}</tool_call>'
ENTER, CLOSE = '<tool_call>{"name": "enter", "arguments": {"code": ', "}}</tool_call>"
DONE = "I entered the code. "
PHRASES = (QUESTION, CLEAR, SMUDGED, ENTERED, READ, ENTER, CLOSE, DONE)
_GUESSING = 0.2  # Of the demos. A bad habit, so that accuracy has room to rise.


class Safe:
    """The environment. Its public methods are the model's tools."""

    def reset(self, code: int, note: str, **_: Any) -> None:
        self._code, self._note = code, note
        self._entered: int | None = None

    def read_note(self) -> str:
        """Read the note beside the safe."""
        return self._note

    def enter(self, code: int) -> str:
        """Enter a code. Only the first counts, and the safe does not say whether it was right.

        Args:
            code: A number of two digits.
        """
        self._entered = code if self._entered is None else self._entered
        return ENTERED

    def get_reward(self) -> float:
        return float(self._entered == self._code)


def safe_problem(seed: int, index: int, held_out: bool = False) -> dict[str, Any]:
    """Problem `index`, a pure function of the arguments."""
    rng = random.Random(f"safe {seed} {index} {held_out}")
    while is_held_out((number := rng.randrange(10_000, 100_000),)) != held_out:
        pass
    code, smudged = rng.randrange(10, 100), rng.random() < 0.5
    others = [other for other in range(10, 100) if other != code]
    shown = rng.choice(others) if smudged and rng.random() < 0.75 else code
    note = f"{SMUDGED if smudged else CLEAR}{shown}"
    return {"problem_id": f"safe {number}", "prompt": f"{QUESTION}{number}.", "code": code, "note": note}


def safe_demo(seed: int, index: int) -> Demo:
    """One turn of an episode, after the turns that lead to it. Its confidence is drawn at random, and tells nothing."""
    rng, problem = random.Random(f"demo {seed} {index}"), safe_problem(seed, index)
    guesses = rng.random() < _GUESSING
    code = rng.randrange(10, 100) if guesses else problem["note"][-2:]
    calls = [(READ, problem["note"])] * (not guesses) + [(f"{ENTER}{code}{CLOSE}", ENTERED)]
    turns = [call for call, _ in calls] + [f"{DONE}<confidence>{random_confidence(rng)}</confidence>"]
    taught = rng.randrange(len(turns))
    given = "".join(f"{call}<|end|><|tool|>{result}<|assistant|>" for call, result in calls[:taught])
    return Demo(problem["prompt"], turns[taught], given=given)
