"""The kinds of op. Each has one rule for shapes and dtypes, and one way to run."""
