"""Scales the confidence loss so that its gradient keeps a fixed ratio to the policy's.

The policy's gradient depends on the traces' length, on how many groups are tied, and by a factor of hundreds on TRL's
`loss_type`. A fixed weight would therefore spoil the answers in one run, and teach no confidence in another.
Both gradients are measured at the logits, which needs no second backward pass through the model.
"""

import math
from dataclasses import dataclass
from typing import Any

import torch

from liftrl.rewards.scoring.state import store_state, stored_state

_STATE = "liftrl.balance"
_DECAY = 0.9  # Of the running sums, each step.


def squared_gradient(loss: torch.Tensor, logprobs: torch.Tensor, real: torch.Tensor) -> torch.Tensor:
    """The squared norm of the loss's gradient with respect to the logits of the tokens whose logprobs it reads.

    `logprobs` is [B, T] for the sampled tokens or [B, T, K] for K candidates, and `real` is false at padding. With
    s = ∂loss/∂logprob, a logit's gradient is s − p · Σs. The other tokens' logits are left out, since TRL never holds
    them. For a sampled token they would add at most as much again.
    """
    if not loss.requires_grad:
        return loss.new_zeros(())
    shape = (*logprobs.shape[:2], -1)
    slopes_BTK = torch.autograd.grad(loss, logprobs, retain_graph=True)[0].float().reshape(shape)
    gradient_BTK = slopes_BTK - logprobs.detach().exp().reshape(shape) * slopes_BTK.sum(-1, keepdim=True)
    return gradient_BTK[real.reshape(shape)].square().sum()


@dataclass
class Balance:
    """Sums the squared gradients of one optimizer step. Those of earlier steps are in the trainer's state."""

    ratio: float = 0.0  # The confidence's gradient over the policy's.
    fixed: float = 0.0  # A factor to use instead, for a run that began with one.
    _policy: float = 0.0
    _confidence: float = 0.0
    _scaled: float = 0.0

    def factor(self, trainer_state: Any, policy: float, confidence: float, tokens: float) -> float:
        """What to multiply a micro-batch's confidence loss by, given its squared gradients summed over ranks.

        The factor rests on earlier steps alone where there are any, so that this batch's verdicts cannot bias the
        score. Until the policy has had a gradient, a confidence counts as one of a completion's `tokens`.
        """
        self._policy += policy
        self._confidence += confidence
        sums = stored_state(trainer_state, _STATE) or self._sums()
        factor = self.fixed or self.ratio * (math.sqrt(sums["policy"] / sums["confidence"]) if sums else 1 / tokens)
        self._scaled += factor**2 * confidence
        return factor

    def end_step(self, trainer_state: Any) -> float | None:
        """Add this step to the running sums, and return the ratio that the gradients have had in them.

        A step in which either gradient is 0 is left out, or a stretch of tied groups would fade the loss away.
        """
        past = stored_state(trainer_state, _STATE)
        sums = {name: _DECAY * past.get(name, 0) + new for name, new in self._sums().items()}
        self._policy = self._confidence = self._scaled = 0.0
        if not sums:
            return None
        store_state(trainer_state, _STATE, sums)
        return math.sqrt(sums["scaled"] / sums["policy"])

    def _sums(self) -> dict[str, float]:
        usable = 0 < self._policy < math.inf and 0 < self._confidence < math.inf
        return {"policy": self._policy, "confidence": self._confidence, "scaled": self._scaled} if usable else {}
