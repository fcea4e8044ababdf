"""Internal. What an author uses to write an environment, and how the core loads one.

An author extends `Environment` and `Task`, and gives a `Score`. A `LoadedEnvironment` is that
class, ready to play, with each `Tool` and a `Catalog` of tasks.
"""
