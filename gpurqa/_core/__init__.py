"""What every layer uses: errors, arrays, back ends, threads and output files."""
