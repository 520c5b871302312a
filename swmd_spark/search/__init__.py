"""A distance between texts, and its neighbours and pairs on an engine."""
