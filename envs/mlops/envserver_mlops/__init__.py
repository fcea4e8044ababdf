"""Generated worlds for machine-learning engineering agents."""
