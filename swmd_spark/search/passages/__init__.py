"""Rank documents for short queries, by their best passages."""
