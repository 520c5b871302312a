"""`python -m swmd_spark` is the `swmd` command."""

from swmd_spark.app.cli import main

main()
