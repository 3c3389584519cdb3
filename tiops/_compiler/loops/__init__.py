"""How the graph of a loop or a branch runs."""
