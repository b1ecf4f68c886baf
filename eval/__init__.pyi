from .drift.callback import DriftCallback as DriftCallback
