"""Files on disk to objects: an id, a label, metadata and pixels."""
