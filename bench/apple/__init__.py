"""What kernels cost on an Apple M1, estimated from the machine code that Mesa's compiler makes of them."""
