"""Predictions to what people publish: abundances with their intervals, and archives for EcoTaxa."""

from gpurqa.export.api import export
from gpurqa.export.origin import Origin
from gpurqa.export.scoring import PredictionScores, evaluate_predictions
