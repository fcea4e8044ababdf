"""Internal. Serves an OpenEnv class or a Gymnasium environment, whose code runs only in sandboxes.

An `Address` is what the user wrote, and its `Source` the files that it leads to. A `Survey` is what
a sandbox has told us of them. `Wrapped` is the environment that results, and a `Play` drives the
wrapped one through the program in `inside`.
"""
