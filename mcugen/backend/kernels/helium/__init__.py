"""Kernels for Helium's 128-bit vectors, on bytes."""

from mcugen.backend.kernels.helium import convolution, depthwise, elementwise, pools

KERNELS = (convolution.KERNEL, depthwise.KERNEL, elementwise.BINARY_KERNEL, elementwise.KERNEL, pools.KERNEL)
