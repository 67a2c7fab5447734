"""Each instrument's conventions, in a module of its own, and telling which instrument a table is from."""

from gpurqa.sources.instruments.known import check_sample, usual_direction
