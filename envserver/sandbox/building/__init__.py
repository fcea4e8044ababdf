"""Builds a Dockerfile into the store: with Docker where there is one, or else in sandboxes.

`build_image` carries out a `Build`, and `Recipes` makes the image of each task's `ImageRecipe`.
"""
