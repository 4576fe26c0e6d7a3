"""Concurrency slots, cooldowns and budgets."""
