"""Where the steps run: `base` is the seam, and `local` and `spark` are its two sides."""
