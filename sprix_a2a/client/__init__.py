"""The dispatcher and its HTTP."""
