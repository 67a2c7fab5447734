"""Finding objects in whole micrographs, among other particles."""
