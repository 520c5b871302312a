"""The steps of every job, each written once against an `Engine`."""
