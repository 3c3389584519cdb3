"""Reading and writing chosen elements, and every other update in place."""
