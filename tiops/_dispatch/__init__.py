"""Takes each call of an op to the innermost interpreter, and knows the kinds of op."""
