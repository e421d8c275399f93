"""What any program needs: errors, limits, progress, compiled kernels and workers."""

__version__ = "0.3.0"
