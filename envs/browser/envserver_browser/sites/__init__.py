"""The sites that tasks are played on. Each episode has an instance of its own, on the host.

`Application` is the base of the shop and the console, and `Errands` holds their task templates.
`Wiki` serves the research tasks.
"""
