"""The manual's examples run as they are written, on generated data, and its links lead somewhere."""

import re
import shlex
import shutil
from functools import partial
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt
from PIL import Image

import gpurqa
from gpurqa.synthetic.coccolith_fields import draw_field
from gpurqa.synthetic.coccoliths import SPECIES, write_coccoliths
from gpurqa.synthetic.cruise import write_cruise
from gpurqa.synthetic.shapes import write_shapes
from tests.frames.scenes import drifting
from tests.report.running import run

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]

NOT_RUN = {
    r"^(pip|make) ": "installs packages",
    r"^python .*benchmarks": "is a benchmark",
    r"^gpurqa review ": "waits for a person; tests/review runs it",
    r"^gpurqa .*deep": "needs the extra `deep`; tests/deep runs the like",
    r"import SLURMCluster": "needs a SLURM cluster",
    r"import LocalCUDACluster": "needs a GPU",
}
"""A shell line or a Python block that matches one of these is left out. Every other one must run."""
RUN_ELSEWHERE = {"cruise.md": "tests/export/test_guide.py, which also checks its results"}


def parsed(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def examples(page, language):
    """Give a page's shell lines or Python blocks, with the reader's disks moved to the current folder."""
    found = []
    for block in (token for token in parsed(page) if token.type == "fence"):
        code = re.sub(r"""(?<=[ "'])/(data|disk)/""", "", block.content)
        if (block.info or code.startswith("gpurqa ") * "sh") == language:
            found += code.replace("\\\n", "").splitlines() if language == "sh" else [code]
    return [code for code in found if not any(re.search(pattern, code) for pattern in NOT_RUN)]


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    """A folder of the files that the examples expect the reader to have."""
    made, folder = tmp_path_factory.mktemp("made"), tmp_path_factory.mktemp("inputs")
    write_shapes(shapes := made / "shapes", per_class=6)
    for old, new in (("ellipse", "diatom_chain"), ("rectangle", "fibre")):
        (shapes / old).rename(shapes / new)
    for name in ("images", "labelled"):
        shutil.make_archive(folder / name, "zip", shapes)
    shutil.copy(shapes / "circle" / "circle_000.png", folder / "copepod.png")
    gpurqa.extract_to(shapes, folder / "labelled.parquet")

    write_cruise(made / "cruise")
    (folder / "cruise").mkdir()
    for path in sorted((made / "cruise" / "bins").iterdir())[:3]:
        shutil.copy(path, folder / "cruise")
    model = gpurqa.train(shapes, features="standard", model="lda")
    samples = made / "cruise" / "samples.csv"
    gpurqa.predict_to(model, folder / "cruise", folder / "classes.parquet", samples=samples)

    write_coccoliths(folder / "crops", dict.fromkeys(SPECIES, 4))
    shutil.copytree(folder / "crops", folder / "labelled")
    (folder / "fields").mkdir()
    Image.fromarray(draw_field(0).image).save(folder / "fields" / "field.png")
    first, *later = map(Image.fromarray, drifting(4)[0])
    first.save(folder / "tow.tif", save_all=True, append_images=later)
    return folder


@pytest.fixture
def start(inputs, tmp_path, monkeypatch):
    """Give a function that lays out the inputs, less those that the examples make themselves."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))

    def lay_out(code):
        own = re.findall(r'(?:-o |Path\(")([\w.]+)', code)
        shutil.copytree(inputs, tmp_path, ignore=shutil.ignore_patterns(*own), dirs_exist_ok=True)

    return lay_out


def with_examples(language):
    pages = [page for page in PAGES if page.name not in RUN_ELSEWHERE and examples(page, language)]
    return each_page(pages)


each_page = partial(pytest.mark.parametrize, "page", ids=lambda page: page.name)


@with_examples("sh")
def test_shell_examples_run_in_order(page, start):
    lines = examples(page, "sh")
    start("\n".join(lines))
    for words in filter(None, (shlex.split(line, comments=True) for line in lines)):
        assert words[0] == "gpurqa", f"list {shlex.join(words)!r} in NOT_RUN, with the reason"
        assert not run(*words[1:])[0], shlex.join(words)


@with_examples("python")
def test_python_examples_run_in_order(page, start):
    blocks = examples(page, "python")
    start("\n".join(blocks))
    names = {"gpurqa": gpurqa}
    for block in blocks:
        exec(compile(block, f"an example in {page.name}", "exec"), names)


def anchors(page):
    """Give a page's headings as GitHub spells them in links."""
    tokens = parsed(page)
    titles = (tokens[at + 1].content for at, token in enumerate(tokens) if token.type == "heading_open")
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@each_page(PAGES)
def test_relative_links_lead_somewhere(page):
    inline = (child for token in parsed(page) for child in token.children or ())
    broken = []
    for link in filter(None, (child.attrGet("href") or child.attrGet("src") for child in inline)):
        if not (url := urlsplit(link)).scheme:
            target = page.parent / unquote(url.path) if url.path else page
            if not target.exists() or (url.fragment and unquote(url.fragment) not in anchors(target)):
                broken.append(link)
    assert not broken
