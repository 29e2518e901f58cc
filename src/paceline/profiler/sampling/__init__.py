"""Sample the stack of each thread, to learn which lines its time goes to."""
