"""Files on disk to objects: an id, a label, metadata and pixels."""

from gpurqa.sources import crops, values
from gpurqa.sources.decode import Image, OwnOutput, encode_png, read_image
from gpurqa.sources.delimited import Columns, DelimitedText, column_key, read_typed
from gpurqa.sources.ecotaxa import is_table as is_ecotaxa_table
from gpurqa.sources.ecotaxa_columns import annotation_status
from gpurqa.sources.images import ARRAYS, IMAGE_SUFFIXES
from gpurqa.sources.listing import Listing, Source, existing_path
from gpurqa.sources.lookup import PixelReader
from gpurqa.sources.masks import Masks, MaskSource
from gpurqa.sources.shards import METADATA, Item, LabelSource, Reader, Sample, Shard, fold_name
