"""Monthly temperature at the sites: observed, as a run has it, and as each member draws it."""
