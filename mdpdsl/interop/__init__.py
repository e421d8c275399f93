"""Models from and to arrays, Gymnasium and `.mdp` text."""
