"""One module for each comparison. Its `rows` makes the inputs, runs both sides and checks them."""
