"""One module for each command. `downscaler` exports their functions."""
