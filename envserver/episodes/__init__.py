"""Internal. One episode's life: budgets, leases and capacity. It knows nothing of HTTP."""
