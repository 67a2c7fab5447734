import pytest

from tests.sources.making import write, zipped


@pytest.fixture(params=["folder", "zip", "zip in a zip"])
def source(request, tmp_path):
    """Make a source of files, kept in each way in turn. Ids in the nested zip begin with `source.prefix`."""

    def make(files):
        if request.param == "folder":
            return write(tmp_path / "cruise", files)
        data = zipped(files) if request.param == "zip" else zipped({"inner.zip": zipped(files)})
        return write(tmp_path, {"cruise.zip": data}) / "cruise.zip"

    make.prefix = "inner.zip/" if request.param == "zip in a zip" else ""
    return make
