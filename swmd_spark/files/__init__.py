"""Places, file formats, and folders that appear whole or not at all."""
