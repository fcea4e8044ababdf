"""Internal. Reads a model's answer: `final_answer`, `stated_answer`, and `Block` with `blocks_in`.

`envserver.toolkit` publishes these. They live here, below the environments and the sandboxes,
because the core reads replies too.
"""
