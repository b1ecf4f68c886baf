"""The names of behaviours and failures, and the lifts that Nyandwi et al. (arXiv 2608.13760) report."""

BEHAVIORS = (
    "confidence_calibration",
    "knowledge_alignment",
    "self_awareness",
    "self_correction",
    "hypothesis_testing",
    "uncertainty_acknowledgment",
    "planning",
    "goal_tracking",
    "evidence_citation",
)

SHARED_FAILURES = ("logical_failure", "post_hoc_rationalization", "shortcut", "lucky_guess")
TEXT_FAILURES = (*SHARED_FAILURES, "factual_error", "context_misread", "knowledge_gap")
VISION_FAILURES = (*SHARED_FAILURES, "visual_hallucination", "visual_neglect", "language_bias")
# The rules find a few of these and miss most, so what they find is counted and no share is estimated from it.
UNSEEN_BY_RULES = ("post_hoc_rationalization", "lucky_guess")
VISUAL_GROUNDING = ("visual_references_present", "visual_claims_accurate", "visual_input_necessary")

PAPER_LIFT = {
    "confidence_calibration": 0.796,
    "knowledge_alignment": 0.803,
    "self_awareness": 0.527,
    "self_correction": 0.124,
    "hypothesis_testing": 0.010,
    "uncertainty_acknowledgment": -0.139,
}

# What reasoning training amplifies, although it hardly predicts a right answer.
AMPLIFIED = ("self_correction", "hypothesis_testing", "uncertainty_acknowledgment")
