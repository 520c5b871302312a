"""The command line, and one read, compute, write function for each job."""
