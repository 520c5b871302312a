"""The groups of options, as frozen dataclasses."""
