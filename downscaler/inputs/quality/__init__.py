"""The one quality step: each value before it is averaged, each record once it is joined, and a summary of both."""
