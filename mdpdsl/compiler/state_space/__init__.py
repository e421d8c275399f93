"""List the states and their choices, and run each action over them."""
