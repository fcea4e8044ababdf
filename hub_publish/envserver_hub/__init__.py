"""Builds and pushes a Hugging Face Space. `envserver push` is its only public face.

`Publication` describes a push, `Plan` the Space's folder, and `HubSpace` the Space on the Hub.
"""

__all__: list[str] = []
