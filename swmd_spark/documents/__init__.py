"""Read a user's table as documents: columns, labels, bags of words and row counts."""
