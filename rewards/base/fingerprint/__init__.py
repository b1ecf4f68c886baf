"""A small record of the live model, saved beside its weights, by which a reloaded model is known to be the same.

It lies this low because every part keeps one: a reward on the stock trainer too.
"""
