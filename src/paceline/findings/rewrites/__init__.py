"""Turn the text of a slow line into a faster form. Nothing here runs the user's code."""
