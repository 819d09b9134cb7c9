"""`machines`: a population of finite-state prediction machines, evolved session by session."""
