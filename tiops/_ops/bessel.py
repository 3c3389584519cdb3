"""Modified Bessel functions."""

__all__: list[str] = []
