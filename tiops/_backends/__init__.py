"""Every `@ti.kernel`. Those here run on any device, by way of a schedule in `cpu` or `gpu`."""
