"""Drives a sandboxed Chromium. Nothing here knows of tasks, and only this needs Playwright.

The `Pool` gives each episode a `Window` in a shared `Chromium`.
"""
