"""Runs verifiers: `graded` ends an episode with its verdict, and `verify_again` regrades one."""
