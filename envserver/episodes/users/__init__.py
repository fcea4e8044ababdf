"""The user model: a second model that an environment calls, such as a simulated customer.

`UserModels` holds a process's endpoints, and an episode asks one through its `JournalledUser`.
"""
