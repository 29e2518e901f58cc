"""Show a time account as text or HTML."""
