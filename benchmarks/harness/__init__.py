"""What every study shares: its command line, statistics, tables and charts."""
