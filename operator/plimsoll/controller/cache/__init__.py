"""What the operator knows of the cluster. `cluster.Cache` holds the other parts."""
