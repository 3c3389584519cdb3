"""Floor division and remainders."""

__all__: list[str] = []
