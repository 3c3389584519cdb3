"""Functions that are written in other ops, and fuse them even when called eagerly."""
