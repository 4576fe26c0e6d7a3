"""Recorded results, played as the situations that users are in."""
