"""What stands in front of a model: access rules, the router, the waker, a shared URL and a Gateway."""
