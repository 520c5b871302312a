"""Find the rows that repeat other rows."""
