"""`plimsoll status`: the fleet as a cluster reports it."""
