"""The data of a time account. The fields' names are the keys of `profile.json`."""
