"""Scores for queries, set beside judgements."""

import numpy as np
import polars as pl
import pytest

import evenhand as eh
from tests.searches import FEATURES, search_log
from tests.trec import as_trec, judgements_and_run, mean_figures

# Both queries have the same documents, and want them in opposite orders.
JUDGED = pl.DataFrame(
    {"qid": ["tea"] * 3 + ["rum"] * 3, "doc": list("xyzxyz"), "relevance": [1, 0, 0, 0, 0, 1]}
)
PERFECT = JUDGED.select("qid", "doc", score=pl.Series([7.5, 4.5, 2.5, 2.5, 4.5, 7.5]))
UNJUDGED = pl.DataFrame({"qid": ["tea", "tea", "rum", "rum"], "doc": list("vwvw"), "score": [9.5, 8.5] * 2})


def values(scores, log, metrics=("ndcg@3", "mrr"), **options):
    result = eh.evaluate(scores, log, metrics=metrics, **options)
    return [result.get(metric).value for metric in metrics]


@pytest.mark.parametrize("order", [[3, 4, 5, 0, 1, 2], [0, 1, 2, 5, 4, 3], [0, 1, 2, 3, 4, 5]])
def test_a_perfect_run_is_perfect_in_any_order(run, write, order):
    log = write(JUDGED.write_csv())
    scores = write(PERFECT[order].write_csv(), "scores.csv")
    result = run("evaluate", log, "--scores", scores, "--metric", "ndcg@3", "--metric", "mrr", "--json").json
    assert [one["value"] for one in result["estimates"]] == [1, 1]


@pytest.mark.parametrize("name", ["list", "query", "Query ID", "topic", "user"])
def test_the_query_is_found_under_any_name(name):
    assert values(PERFECT.reverse().rename({"qid": name}), JUDGED) == [1, 1]


def test_a_table_with_no_header_holds_query_document_and_score(write):
    assert values(write(PERFECT.reverse().write_csv(include_header=False)), JUDGED) == [1, 1]


def test_ranks_count_within_each_query():
    ranks = PERFECT.select("qid", "doc", rank=pl.col("score").rank("ordinal", descending=True).over("qid"))
    assert values(ranks.reverse(), JUDGED) == [1, 1]
    with pytest.raises(eh.InputError, match="may hold ranks"):
        eh.evaluate(ranks.rename({"rank": "place"}), JUDGED)


def test_the_judgements_are_not_graded_against_themselves():
    with pytest.raises(eh.InputError, match="graded against itself"):
        eh.evaluate(JUDGED.reverse(), JUDGED)


def test_a_query_is_not_credited_with_anothers_result():
    scores = PERFECT.filter((pl.col("qid") == "tea") | (pl.col("doc") == "y"))
    assert values(scores, JUDGED) == [0.5, 0.5]


def test_unjudged_results_are_counted_or_their_number_is_given(run, write):
    scores = write(pl.concat([UNJUDGED, PERFECT]).write_csv(), "scores.csv")
    arguments = "evaluate", write(JUDGED.write_csv()), "--scores", scores, "--metric", "ndcg@3", "--json"
    counted = run(*arguments, "--candidates", "all").json
    assert counted["estimates"][0]["value"] == pytest.approx(0.5)
    assert counted["protocol"]["log"]["candidates"] == "all"
    dropped = run(*arguments).json
    assert dropped["estimates"][0]["value"] == 1
    assert dropped["protocol"]["log"]["candidates"] == "logged"
    assert any("4 unjudged results" in note and "--candidates all" in note for note in dropped["notes"])


def test_results_dropped_from_users_lists_are_counted_too():
    log = JUDGED.rename({"qid": "user"})
    scores = pl.concat([UNJUDGED, PERFECT]).rename({"qid": "user"})
    assert any("4 unjudged results" in note for note in eh.evaluate(scores, log).notes)
    assert values(scores, log, ["ndcg@3"], candidates="all") == pytest.approx([0.5])


def test_an_unjudged_result_wins_a_tie():
    scores = pl.concat([PERFECT, UNJUDGED.with_columns(score=7.5)])
    assert values(scores, JUDGED, ["mrr"], candidates="all") == pytest.approx([1 / 3])


def test_judgements_of_only_the_relevant_results_need_no_option():
    result = eh.evaluate(pl.concat([UNJUDGED, PERFECT]), JUDGED.filter(relevance=1))
    assert {one.metric: one.value for one in result.estimates} == pytest.approx(
        {"ndcg@10": 0.5, "mrr": 1 / 3}
    )


def test_trec_files_need_no_options(run, write):
    qrels = write("7 0 x 1\n7 0 y 0\n8 0 x 0\n8 0 y 1\n", "first.txt")
    scores = write(
        "8 Q0 y 1 6.5 bm25\n8 Q0 x 2 1.5 bm25\n7 Q0 x 1 9.5 bm25\n7 Q0 y 2 2.5 bm25\n", "second.txt"
    )
    assert run("evaluate", qrels, "--scores", scores, "--json").json["estimates"][0]["value"] == 1
    assert values(scores, qrels, ["ndcg@2"]) == [1]
    numbered = eh.read(qrels, columns={"list": 1, "item": 3, "outcome": 4, "user": None})
    assert values(scores, numbered, ["ndcg@2"], score_column="5") == [1]


@pytest.mark.parametrize(
    ("log", "scores"),
    [
        (JUDGED, PERFECT.with_columns(doc=pl.col("doc").str.to_uppercase())),
        (JUDGED, PERFECT.with_columns(qid=pl.col("qid").str.to_uppercase())),
        (JUDGED, UNJUDGED),
        (JUDGED, UNJUDGED.drop("qid")),
        (JUDGED, PERFECT.clear()),
        (JUDGED.rename({"qid": "user"}), UNJUDGED.rename({"qid": "user"})),
        (JUDGED.select("doc", user="qid"), UNJUDGED.rename({"qid": "user"})),
    ],
)
def test_scores_that_match_no_row_are_an_error(log, scores):
    with pytest.raises(eh.InputError, match="is for a row of the log"):
        eh.evaluate(scores, log, metrics="ndcg@3", candidates="all")


def test_lists_that_miss_every_positive_have_no_recall():
    log = {"user": ["a", "b"], "item": ["x", "y"]}
    scores = {"user": ["a", "b"], "item": ["y", "x"], "score": [1.5, 2.5]}
    assert eh.evaluate(scores, log).get("recall@10", "naive").value == 0


def test_two_scores_for_one_result_are_refused():
    with pytest.raises(eh.InputError, match="one result of a query different values"):
        eh.evaluate(pl.concat([PERFECT, PERFECT.with_columns(score=0.5)]), JUDGED)
    with pytest.raises(eh.InputError, match="add the log's column 'qid'"):
        eh.evaluate(PERFECT.drop("qid").sort("score"), JUDGED)


def test_a_rival_is_matched_by_query():
    worst = PERFECT.with_columns(-pl.col("score")).reverse()
    result = eh.evaluate(PERFECT.reverse(), JUDGED, against=worst, metrics="mrr")
    assert result.differences[0].value == pytest.approx(1 - 1 / 3)


def test_unjudged_results_never_count_against_one_side_alone():
    rival = {"doc": list("xyz"), "score": [0.5, 1.5, 2.5]}
    with pytest.raises(eh.InputError, match="its rival ranks only the log's rows"):
        eh.evaluate(pl.concat([UNJUDGED, PERFECT]), JUDGED, against=rival, candidates="all")


@pytest.mark.parametrize("query", ["qid", "query"])
def test_a_users_queries_are_told_apart(query):
    log = JUDGED.with_columns(user=pl.lit("ann")).rename({"qid": query})
    scores = PERFECT.with_columns(user=pl.lit("ann")).rename({"qid": query}).sort("doc")
    assert values(scores, log, ["ndcg@3", "mrr", "list_auc", "auc"]) == [1, 1, 1, 1]
    assert values(scores.with_columns(-pl.col("score")), log, ["mrr"]) == pytest.approx([1 / 3])


def test_a_query_that_was_not_read_is_asked_for_and_the_cure_works():
    log = JUDGED.with_columns(user=pl.lit("ann")).rename({"qid": "query"})
    scores = PERFECT.with_columns(user=pl.lit("ann")).rename({"qid": "query"}).sort("doc")
    with pytest.raises(eh.InputError, match="--column list=query"):
        eh.evaluate(scores, eh.read(log))
    assert values(scores, eh.read(log, columns={"list": "query"})) == [1, 1]


def test_scores_by_a_querys_words_serve_a_log_of_numbered_searches():
    log = JUDGED.rename({"qid": "query"}).with_columns(search_id=pl.Series([1, 1, 1, 2, 2, 2]))
    assert values(PERFECT.rename({"qid": "query"}).sort("doc"), log) == [1, 1]


def test_two_users_of_one_query_have_a_list_each():
    log = JUDGED.with_columns(user="qid", qid=pl.lit("drinks"))
    scores = PERFECT.with_columns(user="qid", qid=pl.lit("drinks")).reverse()
    assert values(scores, log) == [1, 1]
    assert values(scores.filter(user="tea").drop("user"), log, ["mrr"]) == pytest.approx([(1 + 1 / 3) / 2])


@pytest.mark.parametrize("users", [None, 20])
@pytest.mark.parametrize("options", [[], ["--explore", "0.2", "--seed", "0"]])
def test_the_lists_that_recommend_wrote_are_judged(run, tmp_path, users, options):
    def searches(seed):  # a few items, whose prices change from one search to the next
        return search_log(150, seed, queries=None, users=users).with_columns(pl.col("item") % 11)

    eh.Linear().fit(eh.read(searches(0), columns=FEATURES)).save(tmp_path / "model")
    rows = searches(1).drop("position", "truth")
    rows.write_csv(log := tmp_path / "log.csv")
    out = tmp_path / "lists.csv"
    arguments = "--candidates", log, "-k", 5, "--include-seen", "--out", out
    assert run("recommend", tmp_path / "model", *arguments, *options).code == 0

    lists = pl.read_csv(out).select("item", "rank", list="query" if options else "list")
    clicked = rows.filter("click").join(lists, ["list", "item"], "left")
    expected = clicked.group_by("list").agg(best=1 / pl.col("rank").min())["best"].fill_null(0).mean()
    result = run("evaluate", log, "--scores", out, "--metric", "mrr", "--json").json
    assert result["estimates"][0]["value"] == pytest.approx(expected)


GRADES = [(0, 1), (0, 1, 2), (0, 1, 2, 3, 4), (0, 1, 3), (0, 2), (1, 2, 3), (1,), (-2, -1, 0, 1, 2), (-1, 1)]


@pytest.mark.parametrize("grades", GRADES)
@pytest.mark.parametrize("k", [1, 5, 100])
def test_figures_are_those_of_trec_eval(write, grades, k):
    judgements, scores = judgements_and_run(k, grades)
    qrels, lines = as_trec(judgements, scores)
    expected = mean_figures(judgements, scores, k)
    found = values(write(lines, "run"), write(qrels, "qrels"), list(expected), candidates="all")
    assert found == pytest.approx(list(expected.values()))


def test_the_least_relevant_grade_moves_mrr_and_not_ndcg(write):
    judgements, scores = judgements_and_run(0, (0, 1, 2, 3))
    qrels, lines = as_trec(judgements, scores)
    expected = mean_figures(judgements, scores, 5, relevant=2)
    found = values(write(lines, "run"), write(qrels, "qrels"), list(expected), candidates="all", relevant=2)
    assert found == pytest.approx(list(expected.values()))


def test_by_default_only_judged_results_count_and_the_notes_say_what_is_left_out(write):
    judgements, scores = judgements_and_run(0, (0, 1, 2))
    qrels, lines = as_trec(judgements, scores)
    result = eh.evaluate(write(lines, "run"), write(qrels, "qrels"), metrics=["ndcg@5", "mrr"])
    answerable = {query: grades for query, grades in judgements.items() if max(grades.values()) > 0}
    judged = {
        query: {doc: score for doc, score in scores.get(query, {}).items() if doc in grades}
        for query, grades in judgements.items()
    }
    expected = mean_figures(answerable, judged, 5)
    assert [one.value for one in result.estimates] == pytest.approx([expected["ndcg@5"], expected["mrr"]])

    unjudged = np.sum([len(scores.get(query, ())) - len(judged[query]) for query in judgements])
    notes = " ".join(result.notes)
    assert f"{unjudged} unjudged results" in notes
    assert "The log lacks 1 of the queries" in notes
    assert f"In {sum(not own for own in judged.values())} of the log's queries, no row has a score" in notes
    assert f"No result is relevant in {len(judgements) - len(answerable)} of" in notes
