"""What is made of the days: their extremes, their skill, and any member's on demand."""
