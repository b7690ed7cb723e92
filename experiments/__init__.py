"""Benchmarks and scripts around the library. Run each as `python -m experiments.<name>`."""
