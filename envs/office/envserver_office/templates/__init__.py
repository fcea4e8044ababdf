"""Task templates. The variant decides the prompt, and the episode's seed decides the data.

A `Template` makes each `GeneratedTask`.
"""
