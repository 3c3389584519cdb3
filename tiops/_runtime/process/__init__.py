"""Threads, locks, signals and the floating-point environment of the process that tiops lives in."""
