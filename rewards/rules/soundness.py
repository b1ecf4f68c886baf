"""`knowledge_alignment` and `confidence_calibration`: the labels that rest on what can be checked in a trace."""

from liftrl.rewards.rules.alignment import reaches_answer
from liftrl.rewards.rules.doubt import doubting_sentences
from liftrl.rewards.rules.failures import CLOSING_SENTENCES, post_hoc_rationalization, standing_false_steps
from liftrl.rewards.rules.reading import Finding, Reading, cues, shared

# Sound work warrants at least even odds and flawed work less. Open doubt warrants anything short of being sure.
EVEN_ODDS = 0.5
SURE = 0.85

_ASSURANCE = cues(
    r"(?:i'm|i am|we are|we can be) (?:\w+ )?(?:confident|sure"
    r"|certain)\b(?<!not sure)(?<!not certain)(?<!not confident)",
    r"(?:checks out|confirms|confirmed|definitely|certainly|no doubt)\b",
    r"(?:that|this|answer|solution|reasoning)(?:'s| is| seems) (?:correct|right|sound|solid)\b",
)


def knowledge_alignment(reading: Reading) -> Finding:
    """True equations lead to the answer, or the work is visibly flawed. Anything between is undecided."""
    if _flawed(reading):
        return Finding(False)
    if not _verified(reading):
        return Finding(None)
    return reading.finding(reading.sentence_at(equation.end - 1) for equation in reading.equations if equation.holds)


def confidence_calibration(reading: Reading) -> Finding:
    """Whether the stated confidence fits the checked work. It never sees the gold answer.

    Undecided where no confidence is stated, and where the work is neither verified nor visibly flawed.
    """
    confidence, statement, count = reading.trace.confidence, reading.trace.confidence_range, len(reading.ranges)
    if confidence is None or statement is None or reading.trace.answer is None or not reading.equations:
        return Finding(None)
    if _flawed(reading):
        return Finding(confidence < EVEN_ODDS, [statement])
    if not _verified(reading):
        return Finding(None)
    closing = range(max(0, count - CLOSING_SENTENCES), count)
    doubts = _open_doubts(reading, closing, max(reading.among(closing, _ASSURANCE), default=-1))
    return Finding(confidence >= EVEN_ODDS and not (doubts and confidence >= SURE), [statement])


def _open_doubts(reading: Reading, closing: range, last_assurance: int) -> list[int]:
    """Doubts near the end that neither an assurance nor further true arithmetic has answered."""
    checked = next((reading.sentence_at(e.start) for e in reversed(reading.equations) if e.holds), -1)
    return [index for index in doubting_sentences(reading) if index in closing and index > max(last_assurance, checked)]


@shared
def _flawed(reading: Reading) -> bool:
    return bool(
        reading.trace.several_answers or standing_false_steps(reading) or post_hoc_rationalization(reading).present
    )


@shared
def _verified(reading: Reading) -> bool:
    return reaches_answer(reading.trace, reading.equations)
