"""The incomplete gamma and beta functions."""

__all__: list[str] = []
