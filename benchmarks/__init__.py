"""Speed, memory and learning checks. Run them with `make bench`; see docs/performance.md."""
