"""A generated world on the Upper Indus grid, with a known true change. None of it is real data."""
