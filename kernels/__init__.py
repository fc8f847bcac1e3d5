"""C++ and CUDA sources of the kernels, importable as `jdet_ses.kernels`."""
