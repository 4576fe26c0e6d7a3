"""A team's past results: reading them, replaying them, and teaching a journal from them."""
