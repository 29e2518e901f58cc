"""Fill a time account while a program runs."""
