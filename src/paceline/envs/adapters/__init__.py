"""Present other kinds of environment as Gymnasium ones."""
