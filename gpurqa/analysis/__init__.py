"""The paper's analyses: which features classify best, and at which recurrence settings."""

from gpurqa.analysis.studying import PAGE as STUDY_PAGE
from gpurqa.analysis.studying import Study, demo, study
from gpurqa.analysis.sweeping import PAGE as SWEEP_PAGE
from gpurqa.analysis.sweeping import Sweep, sweep
