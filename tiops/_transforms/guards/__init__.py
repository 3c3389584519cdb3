"""Whether a trace still holds: what its function read from outside, and a quick check that none of that has changed."""
