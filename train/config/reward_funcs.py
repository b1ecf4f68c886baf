"""The `reward_funcs` of a config: TRL's, or a user's own, to be paid beside liftrl's reward."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

from liftrl.rewards.base.errors import InputError
from liftrl.rewards.base.options import fit
from liftrl.rewards.base.reward_functions import check_arguments, load_callable, require_known

_OURS = ("lift_reward", "liftrl.rewards.lift_reward")


@dataclass(frozen=True)
class RewardFuncs:
    """The functions beside liftrl's reward, by name."""

    names: tuple[str, ...] = ()
    weights: tuple[float, ...] = (1.0,)  # That of liftrl's reward comes first.

    @classmethod
    def read(cls, names: Any, weights: Any) -> "RewardFuncs":
        """A config's `reward_funcs` and `reward_weights`, checked. Nothing is imported yet."""
        listed = list(fit(() if names is None else names, tuple[str, ...], "reward_funcs"))
        given = [1.0] * len(listed) if weights is None else list(fit(weights, tuple[float, ...], "reward_weights"))
        for name in listed:
            require_known(name, "reward_funcs", _OURS[:1])
            if listed.count(name) > 1 or sum(each in _OURS for each in listed) > 1:
                raise InputError(f"reward_funcs names {name} twice. Name it once, and set its weight.")
        if not any(name in _OURS for name in listed):
            given = [1.0] * (len(given) == len(listed)) + given
            listed.insert(0, _OURS[0])
        if len(given) != len(listed):
            raise InputError(
                f"reward_weights is {weights}, for the reward functions {', '.join(listed)}. Give one weight for each "
                "entry of reward_funcs. To weigh liftrl's reward too, list it there as lift_reward."
            )
        order = sorted(range(len(listed)), key=lambda index: listed[index] not in _OURS)
        return cls(tuple(listed[index] for index in order[1:]), tuple(given[index] for index in order))

    def load(self, columns: Collection[str]) -> list[Callable[..., Any]]:
        """The functions. One that needs a column that the problems lack is refused."""
        functions = [load_callable(name, "reward_funcs") for name in self.names]
        for name, function in zip(self.names, functions, strict=True):
            check_arguments(name, function, columns)
        return functions
