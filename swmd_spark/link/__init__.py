"""Record linkage: find the rows of two tables that describe the same thing."""
