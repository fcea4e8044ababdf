"""Finds the final code in an answer, by its text alone: nothing is parsed or run here."""
