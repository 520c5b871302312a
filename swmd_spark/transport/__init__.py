"""Distances, flows and nearest neighbours between bags of numbered words, in one process."""
