"""Finding GCM runs through Intake-ESM."""
