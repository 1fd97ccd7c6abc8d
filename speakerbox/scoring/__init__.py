"""From a model and vectors to scores."""
