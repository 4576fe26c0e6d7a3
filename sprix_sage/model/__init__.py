"""The values that go in and out of the router, their checks, and the errors.

Each value is a frozen dataclass that checks its fields when it is built and converts to and from
JSON. Nothing here learns, decides or does I/O, and nothing here imports another package of ours.
"""
