"""Train, tune and score many methods on the same rows."""
