"""Where a model's requests go now: its Service, its route, a shared URL, and sleep."""
