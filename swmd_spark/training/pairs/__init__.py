"""Learning a distance from pairs of texts."""
