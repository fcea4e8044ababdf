"""The file systems that sandboxes start from."""
