"""The stages of a job. Each declares what it reads, and `base.ensure` does it only if that has changed."""
