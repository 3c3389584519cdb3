"""The schedules of Metal, Vulkan and CUDA, and the kernels that only a GPU needs."""
