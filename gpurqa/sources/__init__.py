"""Files on disk to objects: an id, a label, metadata and pixels."""

from gpurqa.sources import crops, instruments, values
from gpurqa.sources.decode import Image, OwnOutput, encode_png, encode_tiff, read_image
from gpurqa.sources.delimited import Columns, DelimitedText, NoHeader, column_key, read_typed
from gpurqa.sources.ecotaxa import is_table as is_ecotaxa_table
from gpurqa.sources.ecotaxa_columns import annotation_status
from gpurqa.sources.folders import fail
from gpurqa.sources.frames import FrameShard
from gpurqa.sources.images import ARRAYS, IMAGE_SUFFIXES
from gpurqa.sources.listing import Listing, Source, describe_passed_over, existing_path
from gpurqa.sources.lookup import PixelReader
from gpurqa.sources.masks import Masks, MaskSource
from gpurqa.sources.samples import MAX_DEPTH_M, TRACK_STEP_SECONDS, Direction, Sample, spikes
from gpurqa.sources.shards import METADATA, Item, LabelSource, Reader, Shard, fold_name
