"""From a model to its values, each with a proven bound on its error."""
