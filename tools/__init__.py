"""What maintainers run: the generators of pages, the findings table and the benchmarks."""
