"""Reading a weight of which ZeRO-3 or FSDP leaves this rank only a part."""

from typing import Any


def own_shard(weight: Any) -> Any:
    return (weight.to_local() if hasattr(weight, "to_local") else getattr(weight, "ds_tensor", weight)).detach()


def spaced_entries(weight: Any, count: int) -> Any:
    """About `count` evenly spaced entries of this rank's shard."""
    shard = own_shard(weight)
    return shard.flatten()[:: max(shard.numel() // count, 1)]
