"""Unity ML-Agents games. Only this package needs the `unity` extra."""
