"""Shapes to features: one module for each feature set, and the table that names them."""

from gpurqa.features import catalogue, combinations
from gpurqa.features.deep.weights import checked_digest
from gpurqa.features.selfcheck import differences
