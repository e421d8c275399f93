"""Each criterion, reduced to the one form of problem that the methods solve."""
