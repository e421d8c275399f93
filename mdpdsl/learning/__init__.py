"""The simulator, and learners that see nothing else."""
