"""The JSON of requests and responses, in protocol 0.3 and 1.0. It remembers nothing."""
