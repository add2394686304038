"""How many replicas are wanted: by the load, a schedule, a learnt speed or sleep."""
