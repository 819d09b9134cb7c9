"""Logs larger than memory: the same steps as `read`, over piles on this machine's disk or on Spark."""
