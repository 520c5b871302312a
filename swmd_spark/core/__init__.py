"""Text, word vectors, distances, search and learning, in one process and without Spark."""
