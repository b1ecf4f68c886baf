"""`study.json` in the terminal."""

import yaml

from liftrl.eval.display.numbers import Row
from liftrl.eval.display.terminal import LEGEND, Column, paragraphs, records_table, wrap

_FLIPS: tuple[Column, ...] = (
    ("W→R %", "wrong_to_right", "%"),
    ("R→W %", "right_to_wrong", "%"),
    ("tokens", "extra_tokens", ".0f"),
    ("gain", "gain", "+"),
)


def study_text(result: Row) -> str:
    policies = records_table(
        f"Policies, over all rollouts of {result['problems']} problems (gains in points)",
        (
            ("policy", "policy", ""),
            ("cue", "cue", ""),
            ("style", "style", ""),
            ("right %", "accuracy", "%"),
            *_FLIPS,
            ("over fresh, equal tokens", "over_resample_at_equal_tokens", "+"),
        ),
        result["policies"],
    )
    bins = records_table(
        "By fifth of entropy, over the fifth's own rollouts",
        (
            ("fifth", "bin", "d"),
            ("cue", "cue", ""),
            ("style", "style", ""),
            ("right %", "first_accuracy", "%"),
            *_FLIPS,
            ("a fresh sample's gain", "resample_gain", "+"),
        ),
        result["bins"],
    )
    recommendation = result["recommendation"]
    config = recommendation["config"] or {"reconsider": {"mode": "off"}}
    return paragraphs(
        policies,
        bins,
        wrap(f"W→R and R→W are wrong to right and right to wrong, of the rollouts given a second pass. {LEGEND}"),
        *(wrap(f"Warning: {text}") for text in result["warnings"]),
        wrap(recommendation["text"]),
        *([yaml.safe_dump(config, sort_keys=False).rstrip()] if recommendation["confirmation"] else []),
    )
