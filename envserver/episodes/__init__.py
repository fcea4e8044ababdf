"""One episode's life: budgets, the journal, leases and capacity. It knows nothing of HTTP."""
