"""Internal. What an author uses to write an environment, and how the core loads one."""
