"""Learning a Supervised Word Mover's Distance (Huang, Guo, Kusner, Sun, Sha and Weinberger, 2016)."""
