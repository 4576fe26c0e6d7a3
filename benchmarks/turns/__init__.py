"""Real agents' attempts, turn by turn: the data, the rules fitted to it, and the router's play."""
