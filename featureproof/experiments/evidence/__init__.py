"""Which rows of the prediction log count in a live test, and how long the test waits for them."""
