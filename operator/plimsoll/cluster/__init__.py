"""The cluster as plans see it: nodes, pools, the capacity ledger and supply. Pure."""
