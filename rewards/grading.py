"""Whether attempts are right: by the built-in checkers, a user's reward function, or their environment.

Training, drift, `check`, `track`, `study`, `generate` and `audit` all take their verdicts from `grade`.
"""

import asyncio
import functools
import inspect
import os
import threading
import traceback
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

from liftrl.rewards.base.errors import InputError
from liftrl.rewards.base.reward_functions import load_callable
from liftrl.rewards.checkers import check
from liftrl.rewards.parsing.tokens import Decoder
from liftrl.rewards.records import Gold, Text, Trace, Verdict

# The values of `correctness` that name no function.
ANSWER, ENVIRONMENT = "answer", "environment"


@dataclass(frozen=True, slots=True)
class Attempt:
    """One try at a problem. The checkers read the first two fields, and a correctness function the others."""

    trace: Trace
    gold: Gold
    row: Mapping[str, Any] = field(default_factory=dict)  # The prompt, and every column under its own name.
    ids: Sequence[int] = ()
    finished: bool = True  # The completion is not empty and did not hit the token limit.
    completion: Text | None = None  # As TRL gave it. Otherwise it is made from `ids`.
    environment: Any = None


@dataclass(frozen=True)
class Verifier:
    """A TRL reward function that decides correctness. An attempt is right if it scores at least `right_at`."""

    function: Callable[..., Any]
    name: str
    right_at: float = 1.0

    @classmethod
    def of(cls, correctness: Any, right_at: float = 1.0, place: str = "reward.correctness") -> "Verifier | None":
        """Build from a function, its name or "environment". Returns None if the built-in checkers should grade."""
        if correctness is None or correctness == ANSWER:
            return None
        if correctness == ENVIRONMENT:
            return cls(_environment_reward, ENVIRONMENT, right_at)
        if isinstance(correctness, str):
            return cls(load_callable(correctness, place), correctness, right_at)
        named = getattr(correctness, "func", correctness)  # A partial has no name of its own.
        return cls(correctness, getattr(named, "__name__", type(named).__name__), right_at)


def grade(
    attempts: Sequence[Attempt],
    verifier: Verifier | None = None,
    decoder: Decoder | None = None,
    *,
    loop: asyncio.AbstractEventLoop | None = None,
    **arguments: Any,
) -> list[Verdict]:
    """A verdict for each attempt. A verifier is called once, with a row for each.

    `decoder` decodes the attempts' `ids`. `loop` runs an async verifier, and `arguments` go to the verifier.
    """
    if verifier is None:
        return [_checked(each.trace, each.gold) for each in attempts]
    if not attempts:
        return []
    values = _values(verifier, _as_trl_passes(attempts, decoder) | arguments, loop)
    return [
        Verdict(None if value is None else value >= verifier.right_at, value=value, answered=each.finished)
        for each, value in zip(attempts, values, strict=True)
    ]


def counted_pass(verdicts: Sequence[Verdict]) -> int:
    """The index of the attempt that counts: the last one with an answer and a verdict, or else the first."""
    return max(n for n, verdict in enumerate(verdicts) if not n or (verdict.answered and verdict.correct is not None))


def _checked(trace: Trace, gold: Gold) -> Verdict:
    verdict = check(trace, gold)
    if trace.answer is not None or trace.abstains:
        return verdict
    return Verdict(verdict.correct, verdict.partial, verdict.timed_out, answered=False)


def _as_trl_passes(attempts: Sequence[Attempt], decoder: Decoder | None) -> dict[str, Any]:
    def completion(each: Attempt) -> Text:
        if each.completion is not None:
            return each.completion
        return decoder.completion(each.row["prompt"], each.ids) if decoder else each.trace.text

    names = dict.fromkeys(name for each in attempts for name in each.row if name != "prompt")
    environments = [each.environment for each in attempts]
    return {
        **{name: [each.row.get(name) for each in attempts] for name in names},
        **({"environments": environments} if any(each is not None for each in environments) else {}),
        "prompts": [each.row.get("prompt") for each in attempts],
        "completions": list(map(completion, attempts)),
        "completion_ids": [list(each.ids) for each in attempts],
        "trainer_state": None,
        "log_metric": _unlogged,
        "log_extra": _unlogged,
    }


def _unlogged(*_: Any, **__: Any) -> None:
    """Outside a training batch there is no log to add to."""


def _values(
    verifier: Verifier, arguments: Mapping[str, Any], loop: asyncio.AbstractEventLoop | None
) -> list[float | None]:
    who = (
        "The environment's get_reward" if verifier.name == ENVIRONMENT else f"The correctness function {verifier.name}"
    )
    count = len(arguments["completions"])
    try:
        returned = verifier.function(**arguments)
        if inspect.isawaitable(returned):
            returned = _awaited(returned, loop)
        elif verifier.name == ENVIRONMENT and any(map(inspect.isawaitable, returned)):
            returned = _awaited(_all(returned), loop)
        returned = returned.tolist() if hasattr(returned, "tolist") else returned  # An array or a tensor.
        given = list(returned) if hasattr(returned, "__iter__") and not isinstance(returned, str | Mapping) else None
    except (Exception, SystemExit) as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        where = "" if frame.filename == __file__ else f" at {os.path.basename(frame.filename)}, line {frame.lineno}"
        raise InputError(
            f"{who} raised {type(error).__name__}{where}: {error}. Mend it, or have it return 0 for a reply that "
            "fails, and None for one that it cannot grade."
        ) from error
    if given is None or len(given) != count:
        found = f"{returned!r:.60}" if given is None else f"{len(given)} values"
        raise InputError(f"{who} returned {found} for {count} completions. Return a list with one value for each.")
    values = [value.item() if getattr(value, "shape", None) == () else value for value in given]
    for value, completion in zip(values, arguments["completions"], strict=True):
        if value is not None and not (isinstance(value, Real) and 0 <= float(value) <= 1):
            raise InputError(
                f"{who} returned {value!r:.60} for the completion {completion!r:.80}. Return a bool, a number from 0 "
                "to 1, or None to leave a completion unscored."
            )
    return [None if value is None else float(value) for value in values]


def _environment_reward(environments: Sequence[Any] = (), **_: Any) -> list[Any]:
    if not any(hasattr(each, "get_reward") for each in environments):
        raise LookupError("there is no environment with a get_reward method. Give the trainer an environment_factory")
    return [each.get_reward() if hasattr(each, "get_reward") else None for each in environments]


async def _all(results: Sequence[Any]) -> list[Any]:
    return [await each if inspect.isawaitable(each) else each for each in results]


def _awaited(result: Awaitable[Any], loop: asyncio.AbstractEventLoop | None) -> Any:
    async def wait() -> Any:
        try:
            return await result
        except SystemExit as error:  # It would end the loop, and leave the caller waiting.
            raise RuntimeError(f"it called exit({error.code!r})") from error

    return asyncio.run_coroutine_threadsafe(wait(), loop or _own_loop(os.getpid())).result()


@functools.cache
def _own_loop(_process: int) -> asyncio.AbstractEventLoop:
    """One event loop for all batches, since an async client is bound to the loop that first used it."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="liftrl-correctness", daemon=True).start()
    return loop
