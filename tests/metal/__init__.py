"""Tests the Metal source of the kernels, on a machine that has no Metal.

Taichi makes a Metal kernel from the SPIR-V that it makes for Vulkan, by way of SPIRV-Cross. `source` takes that
step and checks the result against Metal's limits. `replay` compiles the result for the CPU, under fast math, and
runs ops with it. Apple's own compiler and GPU are the steps that remain untested.
"""
