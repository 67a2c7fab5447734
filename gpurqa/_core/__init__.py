"""What every layer uses: errors, arrays, back ends, threads and output files.

Other packages import these modules one by one, so that an error class does not cost the import of Numba.
"""

VERSION = "0.2.0"
