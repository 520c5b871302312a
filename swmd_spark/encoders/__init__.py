"""Words and texts as vectors: vector files, sentence encoders and their caches."""
