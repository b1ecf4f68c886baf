"""Samples the start model's own reasoning, for a warm-up on problems that have no worked solution.

The gold answer is never put after this working: a demo ends with the answer that the model came to, right or wrong.
"""

import logging
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import cycle, islice

from liftrl.rewards.checkers.gold import for_scorers
from liftrl.rewards.parsing.thinking import split_thinking
from liftrl.rewards.parsing.trace import parse_trace
from liftrl.rewards.records import STANDARD_TAGS, Gold
from liftrl.train.demos import ABSTENTION, Worked, without_answer_line
from liftrl.train.run.problems import Row
from liftrl.train.sampling.codec import Codec
from liftrl.train.sampling.sampler import Request, Sampler

logger = logging.getLogger(__name__)
NO_WORKING = "the model shows no working even when it is led to"
_LEAD_IN = "Let's work through this step by step.\n"
_TEMPERATURE = 0.7  # At 1 a small model's working falls apart, and at 0 it loops.
_ROUNDS, _LEAST_PER_ROUND = 4, 32
_FEW = 1 / 8
_CODE_BLOCK = re.compile(r"^```.*?^```", re.DOTALL | re.MULTILINE)


def sample_working(
    sampler: Sampler, codec: Codec, rows: Sequence[Row], wanted: int, max_tokens: int, seed: int, gold: bool = True
) -> tuple[list[tuple[Row, Worked]], str]:
    """About `wanted` of the rows, each with a reply that ends, shows working and gives one answer.

    Also returns the reason to report if no row is kept. If the model answers without reasoning, its reply is prefilled
    with a lead-in. If it seldom finishes, the token limit is doubled. `gold=False` means that a user's function grades.
    """
    kept: list[tuple[Row, Worked]] = []
    turns, size, lead_in = cycle(rows), max(wanted, _LEAST_PER_ROUND), ""
    for attempt in range(_ROUNDS):
        batch, limit = list(islice(turns, size)), max_tokens
        logger.info(
            "Sampling the start model's working for the warm-up: round %d of at most %d, with %d of %d examples kept.",
            *(attempt + 1, _ROUNDS, len(kept), wanted),
        )
        requests = [codec.encode(row["prompt"], row.get("images") or ()) for row in batch]
        led = [replace(request, ids=request.ids + codec.tokens(lead_in)) for request in requests]
        samples = sampler.sample(led, limit, temperature=_TEMPERATURE, seed=seed + attempt, entropy=False)
        ended = [
            (row, _read(codec, row, request, lead_in, sample.ids, gold))
            for row, request, sample in zip(batch, requests, samples, strict=True)
            if codec.finished(sample.ids)
        ]
        kept += [(row, worked) for row, worked in ended if worked.working and worked.answer]
        bare = sum(not worked.working for _, worked in ended) > size / 2
        if len(kept) >= wanted:
            break
        lead_in = _LEAD_IN if bare else lead_in
        max_tokens *= 2 if len(ended) < _FEW * size else 1
    return kept, NO_WORKING if bare else f"none of the model's replies came to one answer within {limit} tokens"


def _read(codec: Codec, row: Row, request: Request, lead_in: str, ids: Sequence[int], gold: bool) -> Worked:
    """A finished reply's working and answer. Either is empty if the reply has none."""
    start = codec.opening(request.ids) + lead_in
    trace = parse_trace(start + codec.decode(ids), row["prompt"], codec.tags).standard
    layout = split_thinking(trace.text)
    reply, marks = trace.text[layout.reply_start :], STANDARD_TAGS.thinking
    if layout.thinking and not trace.thinking:  # It closed its thinking at once, and may have worked in the reply.
        trace = parse_trace(reply, row["prompt"])
    working = without_answer_line(trace.thinking)
    answer = ABSTENTION if trace.abstains else "" if trace.several_answers else trace.answer or ""
    if not gold and "<answer>" not in reply:  # The answer may be a program or a passage.
        passage = reply.strip() if layout.thinking else reply.strip().rpartition("\n\n")[2]
        answer = (_CODE_BLOCK.findall(reply) or [answer or passage])[-1]
        if not layout.thinking and answer not in ("", ABSTENTION, trace.answer):
            working = reply.rpartition(answer)[0].strip()
    if layout.thinking and (codec.tags or STANDARD_TAGS).thinking == STANDARD_TAGS.thinking:
        marks = _own_marks(start + codec.tokenizer.decode(ids[:-1])) or marks
    shown = for_scorers(Gold(answer, solution=working.removeprefix(lead_in.strip()))).solution
    clean = not any(mark in working or mark in answer for mark in STANDARD_TAGS.marks)
    return Worked(working if shown else "", answer if clean else "", marks)


def _own_marks(text: str) -> tuple[str, str] | None:
    """What opens and closes the thinking, with any special tokens around it."""
    thinking, reply_start, unfinished = split_thinking(text)
    return (text[: thinking[0]].strip(), text[thinking[1] : reply_start]) if thinking and not unfinished else None
