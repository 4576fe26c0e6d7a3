"""What the router has learned from results, and how it learns more."""
