"""Map and reduce stages on Spark."""
