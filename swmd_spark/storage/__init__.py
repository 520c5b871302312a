"""Readers and writers of documents, results, models and indexes."""
