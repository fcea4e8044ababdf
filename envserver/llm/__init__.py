"""Internal. Calls OpenAI-compatible chat endpoints, for policies, harnesses and judges alike.

`Endpoint` sends a request and decides whose fault a refusal is. `Completion` is a reply, read.
"""
