"""Real results of real agents: reading them from files, and replaying them."""
