"""The file systems that sandboxes start from.

`ImageStore` keeps each `Image` as layers, `Staging` checks layers on their way in, and `HostImage`
is the default image.
"""
