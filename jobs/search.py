"""spark-submit launcher for `swmd search`, with the same options."""

from swmd_spark.app.cli import main

if __name__ == "__main__":
    main("search")
