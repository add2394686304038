"""What a replica holds on each GPU."""
