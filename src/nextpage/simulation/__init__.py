"""A simulated site, its visitors and its log, all from a seed: for the demo, tests and benchmarks.

>>> site = Site(seed=1)
>>> len(sessions(site, 100))
100
"""

from nextpage.simulation.log import requests, write_log, write_logs
from nextpage.simulation.people import sessions
from nextpage.simulation.robots import ROBOTS
from nextpage.simulation.site import Site

__all__ = ["ROBOTS", "Site", "requests", "sessions", "write_log", "write_logs"]
