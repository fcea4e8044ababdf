"""Programs to run or copy. The learning benchmark imports the quick start."""
