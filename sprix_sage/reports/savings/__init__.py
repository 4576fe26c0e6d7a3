"""What routed tasks earned and cost, and what one agent alone would have."""
