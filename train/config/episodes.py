"""The `tools` and `environment_factory` of a config, which make each attempt an episode of several turns."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from liftrl.rewards.base.options import fit
from liftrl.rewards.base.reward_functions import load_callable, require_known


@dataclass(frozen=True)
class Episodes:
    """Each is named as in `reward_funcs`."""

    tools: tuple[str, ...] = ()
    environment_factory: str | None = None

    @classmethod
    def read(cls, values: Mapping[str, Any]) -> "Episodes":
        """Nothing is imported yet."""
        tools = fit(values.get("tools") or (), tuple[str, ...], "tools")
        factory = fit(values.get("environment_factory"), str | None, "environment_factory")
        for name in tools:
            require_known(name, "tools")
        if factory:
            require_known(factory, "environment_factory")
        return cls(tools, factory)

    def __bool__(self) -> bool:
        return bool(self.tools or self.environment_factory)

    def load(self) -> dict[str, Any]:
        """As `GRPOTrainer` takes them."""
        factory = self.environment_factory and load_callable(self.environment_factory, "environment_factory")
        return {"tools": [load_callable(name, "tools") for name in self.tools], "environment_factory": factory or None}
