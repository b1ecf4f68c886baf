"""All that the rows of one file were made with, so that a resume never mixes two kinds."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from liftrl.eval.generate.options import Options, Vote
from liftrl.eval.generate.plan import Plan
from liftrl.eval.runs.saved.identity import digest, hash_of, identity
from liftrl.eval.runs.saved.model import SavedModel
from liftrl.rewards.checkers import gold_from_row
from liftrl.rewards.files.annotated import json_line
from liftrl.rewards.files.formats.table import Row
from liftrl.train.sampling.codec import Codec

# A threshold fitted on one file holds for another that differs only in these. An export has another template and
# config than its run, to the same effect.
_FREE_IN_A_FIT = (
    *("problems", "columns", "seed", "backend", "vllm_args", "abstain_below"),
    *("chat_template", "model_config", "plugins", "correctness"),
)


@dataclass(frozen=True, slots=True)
class Settings:
    """What is long stands as a hash."""

    model: str
    problems: str  # Their ids, prompts, gold answers and images, in order.
    prompting: str
    gate: str | None
    samples: int
    vote: Vote
    temperature: float
    max_tokens: int
    seed: int
    backend: str
    filters: dict[str, Any]
    columns: str
    chat_template: str
    tokens: str  # Of a fixed question, with the end tokens and any image settings.
    model_config: str
    vllm_args: str
    plugins: str
    correctness: str | None  # The function's name and its `right_at`.
    abstain_below: float | None = None

    @classmethod
    def of(cls, plan: Plan, options: Options, model: SavedModel, codec: Codec, rows: Sequence[Row]) -> "Settings":
        return cls(
            **identity(model, codec, options.vllm_args),
            problems=digest(part for row in rows for part in _problem_bytes(row)),
            prompting=hash_of(plan.prompting),
            gate=hash_of(plan.second_look) if plan.second_look else None,
            samples=plan.samples,
            vote=plan.vote,
            temperature=plan.temperature,
            max_tokens=plan.max_tokens,
            seed=plan.seed,
            backend=options.backend,
            filters=plan.filters,
            correctness=f"{plan.verifier.name} from {plan.verifier.right_at:g}" if plan.verifier else None,
            abstain_below=options.abstain_below,
            columns=digest(json_line({name: row[name] for name in sorted(row) if name != "images"}) for row in rows),
        )

    def differences(self, row: Mapping[str, Any]) -> list[str]:
        """The names of the settings that this row was not made with."""
        # Rows of formats 1 and 2 were sampled without filters, and are not held to the hashes that they lack.
        own, stored = asdict(self), {"filters": {}, "correctness": None, **row["settings"]}
        names = [name for name, value in own.items() if stored.get(name, value) != value]
        return [name for name in names if name != "columns" or "problems" not in names]

    def differences_for_a_fit(self, row: Mapping[str, Any]) -> list[str]:
        return [name for name in self.differences(row) if name not in _FREE_IN_A_FIT]


def _problem_bytes(row: Row) -> Iterable[bytes]:
    yield json_line({"id": row["problem_id"], "prompt": row["prompt"], **asdict(gold_from_row(row))})
    yield from (image.tobytes() for image in row.get("images") or ())
