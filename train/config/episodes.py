"""The `tools` and `environment_factory` of a config, which make each attempt an episode of several turns."""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from liftrl.rewards.base.errors import InputError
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

    def check(self) -> None:
        """Refuse what TRL could not call, before a model is loaded."""
        from transformers.utils import chat_template_utils as templates

        loaded = self.load()
        tools = dict(zip(self.tools, loaded["tools"], strict=True))
        if factory := loaded["environment_factory"]:
            place = f"environment_factory {self.environment_factory}"
            try:
                inspect.signature(factory).bind()
            except TypeError as error:
                raise InputError(f"{place} is called with no arguments ({error}). Give them defaults.") from None
            methods = dict(inspect.getmembers(factory, inspect.isfunction)) if inspect.isclass(factory) else {}
            if methods and not (methods.get("reset") and inspect.getfullargspec(methods["reset"]).varkw):
                raise InputError(f"{place} needs a method reset, which is passed every column. Give it **kwargs.")
            public = (name for name in methods if name[0] != "_" and name not in ("reset", "get_reward"))
            tools |= {f"{self.environment_factory}.{name}": methods[name] for name in public}
        for name, tool in tools.items():
            try:
                templates.get_json_schema(tool)
            except (templates.DocstringParsingException, templates.TypeHintParsingException) as error:
                raise InputError(
                    f"The tool {name} cannot be described to the model: {error} Give it type hints, and a docstring "
                    "with an Args section."
                ) from None
