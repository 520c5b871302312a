"""What training gives and jobs use: `Distance`, `Model` and its parts, and `Index`."""
