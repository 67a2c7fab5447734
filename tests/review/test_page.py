"""The page, in a real browser."""

import pytest

import gpurqa
from gpurqa.table.user_tables import read_labels
from tests.review.conftest import KINDS, kind_of
from tests.review.driving import NEEDS_BROWSER, User, chromium, served

pytestmark = NEEDS_BROWSER
SELECTED = "[aria-selected=true]"


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def labels(tmp_path):
    return tmp_path / "labels.csv"


def test_from_no_labels_to_a_model(browser, features, labels):
    with served(features, labels) as server:
        user = User(browser, server.link)
        while len(user.classes()) < len(KINDS):
            user.press("g")
            user.click(".group")
            kind = kind_of(user.ids()[0])
            for at in (at for at, (name, *_) in enumerate(user.in_view()) if kind_of(name) != kind):
                user.click(".cell", at)
            user.press("Enter")
            user.type(kind)
            assert user.classes()[kind][1] == list(read_labels(labels).values()).count(kind)
        user.press("m")
        assert user.text("#title") == f"More like {kind}"
        user.press("l")
        name, before = user.text("#title"), len(read_labels(labels))
        suggested = [each for each, *_ in user.in_view()]  # Enter confirms only what can be seen.
        user.click(".cell", 1)
        user.press("Enter")
        assert len(read_labels(labels)) == before + len(suggested) - 1
        assert suggested[1] not in {*read_labels(labels), *user.ids()}
        assert {read_labels(labels)[each] for each in suggested[2:]} == {name}
    assert set(gpurqa.train(features, labels=labels, model="lda").classes) == set(KINDS)
    assert not user.errors


def test_selecting_moving_and_undoing(browser, features, model, labels):
    with served(features, labels, "--model", model) as server:
        user = User(browser, server.link)
        user.click("#views button", 1)
        ids, cells = user.ids(), user.in_view()
        user.click(".cell", 1)
        user.click(".cell", 4, modifiers=["Shift"])
        user.click(".cell", 2)
        assert user.ids(SELECTED) == [ids[1], ids[3], ids[4]]
        user.press("Escape")
        user.page.mouse.move(*cells[0][1:])
        user.page.mouse.down()
        user.page.mouse.move(*cells[2][1:], steps=3)
        user.page.mouse.up()
        assert user.ids(SELECTED) == ids[:3]
        user.press("/")
        user.type("<b>new</b>")
        assert read_labels(labels) == dict.fromkeys(ids[:3], "<b>new</b>")
        assert user.text(".cell .tag") == "<b>new</b>"
        user.click(".cell", 0)
        user.press(user.classes()[KINDS[0]][0])
        assert read_labels(labels)[ids[0]] == KINDS[0]
        user.page.reload()
        user.page.wait_for_selector(".cell")
        user.press("z")
        assert read_labels(labels)[ids[0]] == "<b>new</b>"

        # One key confirms what has been in view, and nothing further down.
        seen = [name for name, *_ in user.in_view()]
        user.press("Enter")
        assert len(seen) < 200 and read_labels(labels).keys() == {*ids[:3], *seen}

        user.press(user.classes()["<b>new</b>"][0])
        user.click("#rename")
        user.type(KINDS[1])
        assert {read_labels(labels)[each] for each in ids[:3]} == {KINDS[1]}
        user.click(".cell", button="right")
        assert (
            user.page.locator("#detail polygon").is_visible()
            and user.page.locator("#detail-plot").is_visible()
        )
        assert "Depth" in user.text("#detail-facts") and user.page.locator("#neighbours .cell").count() == 8
        user.press("Escape", "s")
        assert "µm" in user.text("#shared-bar")
    assert not user.errors


def test_fast_keys_confirm_nothing_that_was_not_seen(browser, features, model, labels):
    with served(features, labels, "--model", model) as server:
        user = User(browser, server.link)
        ids, seen, name = user.ids(), [each for each, *_ in user.in_view()], user.text("#title")
        other, (key, *_) = next(each for each in user.classes().items() if each[0] != name)
        held = []
        user.page.route("**/api/label", lambda route: held.append(route), times=1)
        for at in (0, 1):
            user.page.locator(".cell").nth(at).click()
            user.page.keyboard.press(key)
        user.page.locator(".cell").nth(2).click()
        for _ in range(3):
            user.page.keyboard.press("Enter")
        held[0].continue_()
        user.wait()
        assert read_labels(labels) == dict.fromkeys(seen[3:], name) | dict.fromkeys(ids[:2], other)
        user.press("m")
        assert ids[2] not in user.ids()
        user.press("a", "Enter", "z")
        assert len(read_labels(labels)) == len(seen) - 1


def test_a_second_tab_and_a_killed_server_lose_nothing(browser, features, model, labels):
    with served(features, labels, "--model", model) as server:
        first, second = (User(browser, server.link) for _ in range(2))
        contested = first.ids()[0]
        for user, name in ((first, "one"), (second, "two")):
            user.click(".cell")
            user.press("/")
            user.type(name)
        assert "labelled elsewhere" in second.text("#message")
        assert contested not in second.ids()
        first.click(".cell", 1)
        first.press(first.classes()["one"][0])
        server.kill()
        server.wait()
        first.click(".cell", 2)
        first.press(first.classes()["one"][0])
        assert "was not done" in first.text("#message")
        assert read_labels(labels) == dict.fromkeys(first.ids(".labelled"), "one")
    with served(features, labels) as server:
        assert User(browser, server.link).classes()["one"][1] == 2
