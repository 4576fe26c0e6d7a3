"""Reading Agent Cards of protocol 0.2, 0.3 and 1.0, one part of the card a module."""
