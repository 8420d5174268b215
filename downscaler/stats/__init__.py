"""Statistics on plain arrays, each with its formula and source."""
