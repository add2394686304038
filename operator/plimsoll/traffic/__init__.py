"""Requests, from logs or history, turned into the traffic to size for."""
