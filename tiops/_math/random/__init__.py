"""From a seed and an index to a random number."""
