"""How many replicas are wanted, and in which pools."""
