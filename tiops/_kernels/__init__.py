"""Every `@ti.kernel`: a few loops that carry any scalar function over any arrays."""
