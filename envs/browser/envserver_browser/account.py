"""The log-in that every task's prompt gives."""

EMAIL = "robin@example.com"
PASSWORD = "blue-heron-42"
