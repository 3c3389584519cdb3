"""From a `@ti.kernel` to compiled code, and the cache that keeps it between runs."""
