"""What every package needs: errors, warnings, text files, atomic writes and child processes."""
