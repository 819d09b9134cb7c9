"""Logs larger than memory: the same steps as `read`, over piles on the local disk or on Spark."""
