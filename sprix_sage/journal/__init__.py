"""Storage, leases and the SQL limits."""
