"""Builds and pushes a Hugging Face Space. `envserver push` is its only public face."""

__all__: list[str] = []
