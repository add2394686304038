"""Request logs and tables of rates, read as a stream."""
