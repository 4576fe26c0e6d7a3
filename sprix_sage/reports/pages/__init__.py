"""Charts and web pages. None has a script or loads anything."""
