"""Whole programs from science, in float64. tiops runs NumPy's code under `jit`, and JAX runs a rewrite."""

from programs import loops, matrices, network, particles, stencils

PROGRAMS = matrices.PROGRAMS | particles.PROGRAMS | stencils.PROGRAMS | network.PROGRAMS | loops.PROGRAMS
