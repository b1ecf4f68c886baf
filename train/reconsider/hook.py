"""The rollout hook: uncertain rollouts get a cue and a second pass."""

import logging
import math
import random
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any, NamedTuple

from liftrl.rewards.base.alerts import alert
from liftrl.rewards.base.errors import InputError
from liftrl.rewards.base.migrations import migrate_gate
from liftrl.rewards.base.options import build_section
from liftrl.rewards.records import Text
from liftrl.rewards.scoring.rollout import ROLLOUT_COLUMN, Pass, Rollout
from liftrl.rewards.scoring.state import store_state, stored_state, take_changes
from liftrl.train.reconsider.config import ReconsiderConfig
from liftrl.train.reconsider.gate import Gate, mean_entropy
from liftrl.train.reconsider.ledger import BINS, Kind, PendingPass
from liftrl.train.reconsider.styles import Bridge, SecondPass, build_bridge, rewind_bridge
from liftrl.train.sampling.codec import Codec
from liftrl.train.sampling.sampler import Request, Sample, Sampler
from liftrl.train.trl_adapter.version import require_tested_trl
from liftrl.train.trl_adapter.view import PolicyView

logger = logging.getLogger(__name__)
_STATE = "liftrl.reconsider"


@dataclass
class _Draft:
    """A rollout while it is being sampled."""

    prompt: Text
    request: Request
    first: Sample
    parsed: Pass
    second: SecondPass | None = None
    discarded: Pass | None = None


class _Cost(NamedTuple):
    """The tokens that were sampled for a rollout."""

    first: int
    again: int
    dropped: int  # How many of the sampled tokens are not trained on.


class Reconsider:
    """A `rollout_func` for `GRPOTrainer`: above an entropy gate, append a cue and sample again.

    The cue is masked from the loss. The options are those of a config's `reconsider:` section.

    Args:
        mode: `auto` (a gate that opens where second passes have paid), `entropy` (a fixed gate), or a control: `random`
            (as many rollouts as `entropy`, drawn at random), `resample` (its gate, but a fresh sample takes the
            rollout's place), `always` or `off`. By default `auto`, or `entropy` if a quantile or a threshold is given.
        cue: `reconsider`, `verify`, `another_way`, your own text, or a list to draw from.
        style: `continue` goes on in the same reply; `turn` opens a new user turn; `rewind` goes back to before the
            step with the highest entropy.
        entropy_over: The tokens whose entropy counts: `both`, `thinking` or `answer`. A rollout without that part is
            measured whole.
        quantile: For the fixed gate: rollouts above this quantile of entropy get a second pass. By default 0.8.
        threshold: The fixed gate in nats, in place of the quantile.
        upper_quantile, upper_threshold: Make the fixed gate a band, to skip rollouts that are beyond rescue.
        buffer_size: How many of the latest first passes the quantiles are taken from, the current batch included.
        max_tokens: A limit of its own for the second pass. By default both passes share `max_completion_length`.
        min_gain: For `auto`: the net share of answers that a second pass as long as the first must mend.
        explore: For `auto`: the share of rollouts that are sampled again whatever the gate says.

    Example:
        >>> hook = Reconsider(quantile=0.7, upper_quantile=0.9, cue="verify")
    """

    def __init__(self, **options: Any) -> None:
        require_tested_trl()
        self.config = build_section(ReconsiderConfig, "reconsider", options)
        self._asked = self.config
        self._mode_is_default = options.get("mode") is None and self.config.mode == "auto"
        self._warned_of_room = False
        if self.config.mode == "auto" and (unused := " and ".join(self.config.fixed_gate_keys)):
            logger.warning("The auto gate does not use reconsider.%s. For a fixed gate, set mode to entropy.", unused)

    def check_trainer(self, view: PolicyView) -> None:
        if view.uses_tools:
            raise InputError(
                "Reconsider cannot run beside `tools` or an `environment_factory`: TRL would ignore its mask and train "
                "on the cue. Leave rollout_func out, or in a config set reconsider.mode to off."
            )

    def __call__(self, prompts: Sequence[Text], trainer: Any) -> dict[str, Any]:
        view = PolicyView.of(trainer)
        self.check_trainer(view)
        codec, sampler = view.codec, view.sampler()
        # TRL has already repeated each prompt `num_generations` times.
        requests = codec.encode_all(prompts)
        # The loss pads every prompt to the longest, so that one sets the room for all completions.
        room = (sampler.context or math.inf) - max(len(request.ids) for request in requests)
        firsts = sampler.sample(requests, self._limit(view, room))
        rollouts = [
            _Draft(prompt, request, first, codec.read(request, first.ids, prompt))
            for prompt, request, first in zip(prompts, requests, firsts, strict=True)
        ]
        entropies, own = view.gather([mean_entropy(r.parsed, r.first, self.config.entropy_over) for r in rollouts])
        gate, batches = self._gate(view, entropies)
        # Every rank uses the same seed and all ranks' entropies, so all make the same choices.
        rng = random.Random(f"{view.args.seed} {batches}")
        kinds = gate.choose(entropies, rng)
        cues = [rng.choice(self.config.cues) if kind else "" for kind in kinds]
        again = self._sample_again(view, sampler, rollouts, kinds[own], cues[own], room)
        rows = [_row(codec, rollout, view.args.mask_truncated_completions) for rollout in rollouts]

        if view.training:
            # Every rank knows whether any rollout was chosen, so all can skip the gather together.
            if any(kinds):
                costs, _ = view.gather([_cost(*each) for each in zip(firsts, again, rows, strict=True)])
                looks = enumerate(zip(gate.bins(entropies), kinds, costs, strict=True))
                gate.ledger.pending = [
                    PendingPass(row, b, kind, cost.first, cost.again)
                    for row, (b, kind, cost) in looks
                    if kind and cost.again
                ]
                view.count_tokens(sum(cost.dropped for cost in costs))
            store_state(view.state, _STATE, {**gate.to_json(), "batches": batches + 1, "mode": self.config.mode})
        self._log(view, gate, entropies, kinds[own], again)
        return {key: [row[key] for row in rows] for key in rows[0]}

    def _limit(self, view: PolicyView, room: float) -> int:
        """`max_completion_length`, unless the context has less room than that."""
        if room < view.completion_limit:
            warnings.warn(
                "A prompt leaves less room in the model's context than max_completion_length, so the completions of "
                "its batch stop earlier. Remove the longest prompts, or lower max_completion_length.",
                stacklevel=1,
            )
        return int(max(min(view.completion_limit, room), 1))

    def _gate(self, view: PolicyView, entropies: Sequence[float]) -> tuple[Gate, int]:
        """The gate, with this batch's entropies and the last batch's verdicts; and how many batches came before."""
        state = stored_state(view.state, _STATE)
        changes = take_changes(view.state) if view.training else {}
        ungraded = changes is None and bool(state.get("ledger", {}).get("pending"))
        if self._mode_is_default:
            # A resumed run keeps its mode.
            self.config = replace(self._asked, mode=migrate_gate(state).get("mode", "auto"))
        if ungraded and self.config.mode == "auto":
            cause = (
                "Reconsider's auto gate learns from whether second passes are right, and no reward has said. Add "
                "LiftReward or correctness_reward to reward_funcs (a weight of 0 will do), or use mode='entropy'."
            )
            if not self._mode_is_default:
                raise InputError(cause)
            alert(logger, "The gate stays closed", f"No rollout gets a second pass in this run. {cause}")
            self.config = replace(self.config, mode="off")
        gate = Gate(self.config, state)
        gate.add(entropies)
        if changes is None:
            gate.ledger.pending = []
        elif view.training:
            gate.ledger.settle(changes, len(entropies))
        return gate, state.get("batches", 0)

    def _sample_again(
        self,
        view: PolicyView,
        sampler: Sampler,
        rollouts: Sequence[_Draft],
        kinds: Sequence[Kind | None],
        cues: Sequence[str],
        room: float,
    ) -> list[Sample | None]:
        """Give each chosen rollout its second pass or its fresh sample. Returns what was sampled for each."""
        codec, limit = view.codec, self._limit(view, room)
        plans: dict[int, tuple[Bridge | None, int]] = {}
        for row, (rollout, kind, cue) in enumerate(zip(rollouts, kinds, cues, strict=True)):
            if kind and (plan := self._plan(codec, rollout, cue, limit, room) if kind == "cue" else (None, limit)):
                plans[row] = plan
        requests = [
            bridge.request(rollouts[row].request, rollouts[row].first.ids) if bridge else rollouts[row].request
            for row, (bridge, _) in plans.items()
        ]
        # Every rank samples again, even with nothing gated: it is a collective.
        samples = dict(
            zip(plans, sampler.sample(requests, [most for _, most in plans.values()], entropy=False), strict=True)
        )
        for row, sample in samples.items():
            rollout, (bridge, _) = rollouts[row], plans[row]
            if bridge is None:
                rollout.discarded, rollout.first = rollout.parsed, sample
                rollout.parsed = codec.read(rollout.request, sample.ids, rollout.prompt)
            # TRL judges truncation by the last token, so a cut-off second pass would mask the first too.
            elif codec.finished(sample.ids) or not view.args.mask_truncated_completions:
                rollout.second = SecondPass(bridge, sample)
        return [samples.get(row) for row in range(len(rollouts))]

    def _plan(
        self, codec: Codec, rollout: _Draft, cue: str, limit: int, in_context: float
    ) -> tuple[Bridge, int] | None:
        """The bridge to a second pass and that pass's token limit, or None if there is no room for one."""
        ids, style = rollout.first.ids, self.config.style
        if style == "rewind":
            bridge = rewind_bridge(codec, rollout.parsed, rollout.first, cue)
        else:
            bridge = build_bridge(codec, rollout.request, ids, cue, style)
        if self.config.max_tokens is not None:
            if bridge.kept + len(bridge.cue_ids) + self.config.max_tokens <= in_context:
                return bridge, self.config.max_tokens
            self._warn_of_room("the model's context", "Lower reconsider.max_tokens, or use a longer context.")
            return None
        least = max(limit // 4, 1)
        fits = limit - least - len(bridge.cue_ids)
        if style == "rewind":
            # One token less, for a line break that this cut may need before the cue.
            bridge = (
                bridge if bridge.kept <= fits else rewind_bridge(codec, rollout.parsed, rollout.first, cue, fits - 1)
            )
        # A first pass that ran into the limit can give up its tail; one that ended by itself is never cut.
        elif fits > 1 and not codec.finished(ids):
            bridge = build_bridge(codec, rollout.request, ids[: fits - 1], cue, style)
            bridge = replace(bridge, kept=min(bridge.kept, limit - least - len(bridge.cue_ids)))
        room, follows = limit - bridge.kept - len(bridge.cue_ids), bridge.kept > 0 or style == "rewind"
        if room >= least and follows:
            return bridge, room
        if follows:
            self._warn_of_room(
                f"the limit of {limit} tokens", "Raise max_completion_length, or set reconsider.max_tokens."
            )
        return None

    def _warn_of_room(self, bound: str, fix: str) -> None:
        if not self._warned_of_room:
            self._warned_of_room = True
            logger.warning(
                "A gated rollout left no room for a second pass within %s; such rollouts are counted in "
                "reconsider/no_room_rate. %s",
                *(bound, fix),
            )

    def _log(
        self,
        view: PolicyView,
        gate: Gate,
        entropies: Sequence[float],
        kinds: Sequence[Kind | None],
        again: Sequence[Sample | None],
    ) -> None:
        samples, auto = [sample for sample in again if sample], self.config.mode == "auto"
        totals = {
            "gate_rate": len(samples),
            "no_room_rate": sum(map(bool, kinds)) - len(samples),
            "cut_off_rate": sum(not view.codec.finished(sample.ids) for sample in samples),
            "second_pass_tokens": sum(len(sample.ids) for sample in samples),
        }
        figures = {name: total / len(again) for name, total in totals.items()} | {"entropy": fmean(entropies)}
        open_bins = gate.open_bins if auto else []
        figures |= gate.ledger.figures(open_bins)
        if auto:
            figures |= {f"bin_{b + 1}/open": float(b in open_bins) for b in range(BINS)}
            figures |= {f"bin_{b + 1}/entropy_above": low for b, low in enumerate(gate.edges[:-1]) if b}
        else:
            figures["threshold"] = gate.band[0]
        for name, value in figures.items():
            view.log_metric(f"reconsider/{name}", value)


def _cost(first: Sample, again: Sample | None, row: dict[str, Any]) -> _Cost:
    sampled = len(first.ids), len(again.ids) if again else 0
    return _Cost(*sampled, dropped=sum(sampled) - sum(row["env_mask"]))


def _row(codec: Codec, rollout: _Draft, mask_truncated: bool) -> dict[str, Any]:
    """One rollout as TRL takes it."""
    request, first, second = rollout.request, rollout.first, rollout.second
    kept = second.bridge.kept if second else len(first.ids)
    ids, logprobs = first.ids[:kept], first.logprobs[:kept]
    mask = [int(codec.finished(first.ids) or not (mask_truncated and second))] * kept
    # A first pass is scored as it was sampled, so that r1 does not depend on the gate.
    whole = kept == len(first.ids)
    passes = Rollout(
        replace(rollout.parsed, tokens=(0, kept), ended=rollout.parsed.ended and whole), None, rollout.discarded
    )
    if second:
        cue, start = second.bridge.cue_ids, kept + len(second.bridge.cue_ids)
        ids += cue + second.sample.ids
        logprobs += [0.0] * len(cue) + second.sample.logprobs
        mask += [0] * len(cue) + [1] * len(second.sample.ids)
        passes = replace(passes, second=replace(second.read(codec, rollout.prompt), tokens=(start, len(ids))))
    return {
        "prompt_ids": request.ids,
        "completion_ids": ids,
        "logprobs": logprobs,
        "env_mask": mask,
        ROLLOUT_COLUMN: passes,
    }
