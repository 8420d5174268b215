"""The same jobs as one would script them with the libraries alone. They check nothing, and get both cores."""
