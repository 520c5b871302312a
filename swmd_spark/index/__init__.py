"""Documents that are prepared once, stored, searched and changed."""
