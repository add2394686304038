"""The report of `plimsoll explain`."""
