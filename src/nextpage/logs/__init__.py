"""Files in, one table of requests out. Knows nothing of pages, robots or sessions."""
