"""Paths and file formats."""
