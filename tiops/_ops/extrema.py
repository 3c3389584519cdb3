"""Maximum, minimum and clipping."""

__all__: list[str] = []
