"""Sources of word vectors. A source gives only the vectors that it is asked for."""
