"""Whether a second pass would help a model, before training on it."""
