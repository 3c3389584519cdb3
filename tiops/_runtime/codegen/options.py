"""The options of Taichi's compiler that every tiops kernel needs."""

COMPILER_OPTIONS = {
    "fast_math": False,
    # Taichi's own optimiser merges the constants 0.0 and -0.0, rewrites x + 0, and takes time that grows
    # faster than the kernel. LLVM or spirv-opt optimises every kernel afterwards in any case.
    "advanced_optimization": False,
    "cache_loop_invariant_global_vars": False,
    # The CPU kernels divide their own work, so this pass would only add code around it.
    "make_cpu_multithreading_loop": False,
    "real_matrix_scalarize": True,
    "check_out_of_bound": False,
    "debug": False,
}
