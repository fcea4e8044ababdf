"""What the adapters for all trainers share. Nothing here imports a trainer."""
