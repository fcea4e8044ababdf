"""Proves tasks sound, for `envserver check`.

An `Auditor` plays the trials of one task, and `check_tasks` sums many up in a `SoundnessReport`.
"""
