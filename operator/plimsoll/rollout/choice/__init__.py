"""Which plan to carry out: the running one, a new one, or the last good one."""
