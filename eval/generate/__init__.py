"""Answering problems with a saved model: a confidence for each, a second pass, a vote and abstention."""

from liftrl.eval.generate.run import generate

__all__ = ["generate"]
