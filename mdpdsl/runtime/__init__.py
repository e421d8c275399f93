"""What any program needs: errors, limits, progress, compiled kernels and workers."""
