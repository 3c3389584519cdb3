"""The number formats, and the scalar values that math is written in. Using one appends to the kernel being traced."""
