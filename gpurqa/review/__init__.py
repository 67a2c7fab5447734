"""The labelling page: a table's objects, the user's labels for them, and the local server that shows both."""

from gpurqa.review.api import review
