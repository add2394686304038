"""A plan over several pools: its spec, a count for each group, and their outcomes as one."""
