"""Plays episodes, from a reset to a verdict.

`EpisodeManager` creates, resumes and expires them. An `Episode` moves through the `State`s of
`lifecycle`, under an `EpisodeSpec` that is fixed at its reset. `blame` decides whose fault an error
is, and `Services` holds what all episodes share.
"""
