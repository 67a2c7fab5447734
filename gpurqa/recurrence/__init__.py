"""Series to padded batches, then to integer tallies of their recurrence plots, then to measures."""

from gpurqa.recurrence.api import QUANTIFY, SECONDS_PER_CELL, quantify, recurrence_plot
from gpurqa.recurrence.dense import eye_labels
from gpurqa.recurrence.driver import for_each_batch, measure_series, plot_series
from gpurqa.recurrence.inputs import SeriesSet, gather
from gpurqa.recurrence.measures import ESQ, MEASURES, RQA
from gpurqa.recurrence.parameters import Parameters
from gpurqa.recurrence.tallies import Batch
