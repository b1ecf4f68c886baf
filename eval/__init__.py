"""Lift, the gap, calibration, drift, checkpoints, A/B tests and reports."""

import lazy_loader

# The names in __init__.pyi are imported on first use, so that `liftrl audit` never pays for torch.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
