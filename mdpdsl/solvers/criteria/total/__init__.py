"""The total reward at discount 1."""
