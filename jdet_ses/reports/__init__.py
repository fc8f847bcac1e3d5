"""Tables, plots and pictures for people to read."""
