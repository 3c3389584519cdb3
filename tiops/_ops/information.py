"""Logits and entropies."""

__all__: list[str] = []
