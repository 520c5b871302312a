"""Saved folders: manifests, format versions and atomic publishing."""
