"""The mathematics of training and judging, which sees documents only through runners and shards."""
