"""What every package shares: variables, the domain, calendars, random streams, tasks and errors."""
