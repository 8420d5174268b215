"""One scenario, stage by stage: `project` calls the others in order."""
