"""The engine on Spark. Beside the Spark ML estimators, only this package imports pyspark."""
