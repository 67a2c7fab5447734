"""Tables to classes: labelled data, training, evaluation, prediction and the model file."""

from gpurqa.classify.contract import DEFAULT_MODEL, FitOptions, TrainingSet, fitting_stages, method
from gpurqa.classify.data import Labelled, gather
from gpurqa.classify.evaluation import Evaluation, cross_validate, evaluate
from gpurqa.classify.folds import Folds, make_folds
from gpurqa.classify.mixes import MixPrior, Pools, chances_in, learn_prior, posteriors
from gpurqa.classify.model import Model, Predictions, load_model
from gpurqa.classify.models import transform
from gpurqa.classify.models.lda import FoldedLDA, canonical_scores
from gpurqa.classify.models.numerics import softmax
from gpurqa.classify.packing import Candidates, first_classes
from gpurqa.classify.pooling import Spool
from gpurqa.classify.prediction import (
    UNSURE_BELOW,
    predict,
    predict_to,
    predicting_stages,
    read_probabilities,
)
from gpurqa.classify.probabilities import Reliability, ambiguity
from gpurqa.classify.stages import Stages
from gpurqa.classify.training import train
