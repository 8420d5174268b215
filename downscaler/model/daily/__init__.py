"""Days from a monthly member: a real stretch of weather for each month, fitted to that month."""
