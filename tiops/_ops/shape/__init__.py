"""Views, and copies that join or repeat."""
