"""The four combinations of features that Schulz, Mentges and Zielinski (2016) compare."""

from gpurqa.features import catalogue

COMBINATIONS = {
    "standard": ("standard",),
    "rqa": ("rqa",),
    "standard+rqa": ("standard", "rqa"),
    "standard+rqa+esq": ("standard", "rqa", "esq"),
}
BASELINE, _, WITHOUT_EYES, WITH_EYES = COMBINATIONS

PAPER_SHAPES = dict(zip(COMBINATIONS, (0.884, 0.836, 0.956, 0.952), strict=True))
"""The paper's training-set success on its own 5 × 50 geometric shapes."""


def places(name: str) -> list[int]:
    """Give the positions of a combination's columns among the paper's 25."""
    return [*map(catalogue.columns(catalogue.PAPER).index, catalogue.columns(COMBINATIONS[name]))]


def title(name: str) -> str:
    """Spell a combination as the paper does."""
    return " + ".join(COMBINATIONS[name]).upper()
