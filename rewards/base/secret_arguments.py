"""Training arguments that keep their secrets out of training_args.bin and out of what loggers record."""

import copy
import functools
from typing import Any

from liftrl.rewards.base.secrets import redact, without_secrets


def keep_secrets(args: Any) -> None:
    """From now on `args` are pickled and logged without their secrets. In memory they still hold them.

    The trainer pickles its arguments in several places, one of which goes on to use `hub_token`.
    """
    if not isinstance(args, _Discreet) and redact(vars(args)) is not vars(args):
        plain: Any = type(args)
        args.__class__ = _discreet(plain)


class _Discreet:
    plain: Any  # The class that the user made. A pickle names it, and so loads without liftrl.

    def to_dict(self) -> Any:
        return redact(self.plain.to_dict(self))

    def __repr__(self) -> str:
        return repr(self.to_dict())

    __str__ = __repr__

    def __reduce_ex__(self, _protocol: Any) -> Any:
        return object.__new__, (self.plain,), without_secrets(vars(self))

    # Copies are made through `__reduce_ex__` by default, and must keep the secrets.
    def __copy__(self) -> Any:
        return self._with(vars(self))

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        return self._with(copy.deepcopy(vars(self), memo))

    def _with(self, state: dict[str, Any]) -> Any:
        made = object.__new__(type(self))
        vars(made).update(state)
        return made


@functools.cache
def _discreet(plain: type) -> type:
    return type(plain.__name__, (_Discreet, plain), {"plain": plain})
