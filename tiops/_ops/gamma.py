"""The gamma function and its kin."""

__all__: list[str] = []
