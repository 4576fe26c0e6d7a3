"""The values that go in and out of the router, their checks, and the errors."""
