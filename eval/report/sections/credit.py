"""The section that shows why one training rollout outranked another."""

from collections.abc import Sequence

from liftrl.eval.report.credit import CreditedGroup
from liftrl.eval.report.page import Section


def credit_section(groups: Sequence[CreditedGroup]) -> Section:
    intro = (
        "Training rollouts of one prompt, the best first, chosen to be telling rather than typical. A rollout's tokens "
        "get its task advantage: its reward without calibration, less the group's mean. The tokens of a step that a "
        "scorer checked also get the step's credit, which is above 0 (green) where its value beats the other steps "
        "of its rollout and its group, and below 0 (red) where it falls short. The mean over tokens also counts the "
        "stated confidence and any other reward function."
    )
    return Section("Credit by step", intro, groups=groups)
