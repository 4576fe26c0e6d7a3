"""The dispatcher and its HTTP: all that makes calls or reads a clock.

`dispatcher` is the public class, and `table` reads its table of agents. A `session` is one drive,
with a `poller` for each remote attempt. Only `web` and `connection` touch the network.
"""
