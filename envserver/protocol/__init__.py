"""Internal. The models on the wire. This layer imports only pydantic."""
