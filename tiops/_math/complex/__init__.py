"""The elementary functions of complex numbers."""
