from pathlib import Path

import pytest

import evenhand as eh

TRICK = "<script>alert(1)</script>" + "long" * 12

FAULTS = Path(__file__).with_name("faults.js").read_text()


@pytest.fixture(scope="module")
def pages(rating_world, click_world, tmp_path_factory):
    study, folder = eh.fit(rating_world.log(), "ips"), tmp_path_factory.mktemp("pages")
    results = {
        "fit": study,
        "audit": eh.audit(click_world.log()),
        "evaluation": eh.evaluate(study.model, study.log, by="cohort"),
        "group": eh.group.plan({"film": [TRICK, "Up", "Heat"], "Ann": [5, 1, None], TRICK: [1, 5, 3]}),
    }
    for name, result in results.items():
        eh.report(result, folder / f"{name}.html")
    return folder


@pytest.mark.parametrize("width", [1280, 360])
@pytest.mark.parametrize(("name", "charts"), [("fit", 8), ("audit", 3), ("evaluation", 0), ("group", 1)])
def test_reports_open_offline_whole_and_legible(open_page, pages, name, charts, width):
    page = open_page((pages / f"{name}.html").as_uri(), width)
    assert page.evaluate(FAULTS) == []
    assert page.locator("figure").count() == charts
    assert page.locator("script, [src], link:not([href^=data])").count() == 0
    assert (TRICK in page.inner_text("main")) == (name == "group")


def test_a_notebook_gets_the_same_page(click_world):
    assert "Biases in the log" in eh.audit(click_world.log())._repr_html_()


def test_audit_from_the_command_line(run, click_world, tmp_path):
    click_world.write(tmp_path)
    result = run("audit", tmp_path / "log.csv", "--out", tmp_path / "report.html", "--json").json
    assert (len(result["findings"]), result["position_curve"][0]) == (
        8,
        {"position": 1, "seen": 1, "low": 1, "high": 1},
    )
    assert (tmp_path / "report.html").stat().st_size < 100_000
    assert "position: FOUND" in run("audit", tmp_path / "log.csv").out
    assert run("audit", tmp_path / "log.csv", "--out", tmp_path / "log.csv").code == 2
