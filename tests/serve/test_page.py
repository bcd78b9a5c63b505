from pathlib import Path

import pytest
from playwright.sync_api import expect

FAULTS = (Path(__file__).parents[1] / "pages/faults.js").read_text()


def add(page, field, *names):
    for name in names:
        page.get_by_label(field, exact=True).fill(name)
        page.keyboard.press("Enter")
        expect(page.get_by_label(f"Remove {name}", exact=True)).to_be_visible()


def look(page, tmp_path, name):
    page.screenshot(path=tmp_path / f"{name}.png", full_page=True)
    assert page.evaluate(FAULTS) == []


@pytest.mark.parametrize("width", [360, 1280])
def test_a_group_with_a_guest_chooses_from_a_model(serve, open_page, model, tmp_path, width):
    model.save(tmp_path / "model")
    page = open_page(serve("model").url, width)
    expect(page.get_by_label("We have our own options")).to_be_visible()
    add(page, "Member", "1", "2", "<i>Zoë</i>")
    page.get_by_label("Let <i>Zoë</i> rate a few").click()
    page.locator("#to-rate .entry").nth(0).get_by_text("5★").click()
    page.locator("#to-rate .entry").nth(1).get_by_text("1★").click()
    look(page, tmp_path, "guest")
    page.get_by_text("Done").click()
    expect(page.locator("#guest")).to_be_hidden()

    page.get_by_text("Make our list").click()
    titles = page.locator("#slots b")
    expect(titles).to_have_count(5)
    vetoed = titles.first.inner_text()
    assert vetoed.startswith("Film <b>")
    page.get_by_label(f"Veto {vetoed}").click()
    expect(titles.first).not_to_have_text(vetoed)
    expect(page.locator("#shares")).to_contain_text("predicted to be <i>Zoë</i>'s")
    look(page, tmp_path, "list")
    page.get_by_text("We chose this").first.click()
    expect(page.locator("#next")).to_contain_text("Recorded: Film")
    page.get_by_label("1: Liked it").click()
    expect(page.get_by_label("1: Liked it")).to_have_attribute("aria-pressed", "true")


def test_with_no_model_a_pair_types_its_options_and_takes_turns(serve, open_page, tmp_path):
    page = open_page(serve().url, 360)
    expect(page.locator("#sheet")).to_be_visible()
    add(page, "Member", "Ann", "Bob")
    add(page, "Option", "Pizza", "Sushi", "Soup")
    for score in ("Ann, Pizza: 5", "Ann, Sushi: 1", "Ann, Soup: 2", "Bob, Pizza: 2", "Bob, Sushi: 5"):
        page.get_by_label(score).click()
    for first, following in (("Pizza", "Bob"), ("Sushi", "Ann")):
        page.get_by_text("Make our list").click()
        expect(page.locator("#result")).to_be_visible()
        look(page, tmp_path, "own")
        if first == "Sushi":
            expect(page.locator("#slots b").first).to_have_text(first)
        page.get_by_label(f"Choose {first}").click()
        expect(page.locator("#next")).to_contain_text(f"Next up: {following}.")
    look(page, tmp_path, "next")
