"""Running jobs in this process or over Dask, writing tables part by part, and resuming."""

from gpurqa.pipeline.detection import detect
from gpurqa.pipeline.executor import Executor, Task
from gpurqa.pipeline.extraction import extract, extract_to
from gpurqa.pipeline.frames import FrameSearch, ObjectReader, framing_of, object_id
from gpurqa.pipeline.job import Revision
from gpurqa.pipeline.measure import shape_of
from gpurqa.pipeline.resume import read_state
from gpurqa.pipeline.run import Run
from gpurqa.pipeline.summary import Progress, ProgressCallback, Summary, describe_statuses
from gpurqa.pipeline.tables import Data, images_only, split_inputs
