"""Dynamic Resource Allocation, translated into the nodes and pods that the ledger knows."""
