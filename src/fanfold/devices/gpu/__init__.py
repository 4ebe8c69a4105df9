"""GPUs, through CUDA and OpenCL."""
