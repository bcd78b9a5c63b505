"""A fit, in plain words."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from evenhand.biases.sampling import unit_of
from evenhand.data.log import BaseLog
from evenhand.errors import command, counted, figure
from evenhand.evaluation.claims import Claim
from evenhand.rerank.reranking import Reranking
from evenhand.selection.study import Study
from evenhand.selection.views import CONCORDANCE, RIVALS
from evenhand.summaries.summary import Summary
from evenhand.summaries.terms import EVIDENCE, method_in_words

_VERDICTS = {"better": "a real gain", "worse": "a real loss", "unsure": "too uncertain to count on"}


def of_study(study: Study, folder: Path | None = None, plugins: Sequence[str] = ()) -> Summary:
    """`folder` is where the model was saved."""
    name, chosen = study.log.provenance.name, method_in_words(study.chosen)
    step = _step(study.log, folder, plugins)
    if study.metric is None:
        size = "Nothing was compared, so it is not known how good it is."
        return Summary(
            f"We fitted {chosen} to {name}.", size, "Check it on rows that it has not seen.", *step
        )
    why = ", since no model was clearly better" * (study.chosen == "popular" and len(study.candidates) > 2)
    count = len(study.candidates)
    finding = f"We compared {counted(count, 'way')} to learn from {name}, and chose {chosen}{why}."
    leading = _leading_claims(study)
    clauses = [_compared(study, claim) for claim in leading]
    if study.is_confounded and _is_unsure(_list_claims(study)[:1]):
        rival = method_in_words(RIVALS[_list_claims(study)[0].against])
        clauses.append(
            f"its lists cannot be set against {rival}, since the log does not show how much the slots matter"
        )
    size = "; ".join(clauses) or "there was no simple rival to compare it with"
    size = f"{size[0].upper()}{size[1:]}."
    return Summary(finding, size, _trust(study, leading), *step, claims=study.claims)


def _list_claims(study: Study) -> list[Claim]:
    """The rival that a user would most likely use otherwise comes first."""
    claims = (study.claim("lists", against) for against in ("logged order", "popular", "naive"))
    return [claim for claim in claims if claim is not None]


def _is_unsure(claims: list[Claim]) -> bool:
    return any(claim.verdict == "unsure" for claim in claims)


def _leading_claims(study: Study) -> list[Claim]:
    """One claim about its scores and one about its lists, each against the rival that is hardest to beat."""
    of_scores = sorted(
        (claim for claim in study.claims if claim.about == "scores"), key=lambda claim: claim.gain.value
    )
    of_lists = _list_claims(study)
    if study.is_confounded:  # then the size of an unsure gain means nothing
        of_lists = [claim for claim in of_lists if claim.verdict != "unsure"]
    return [*of_scores[:1], *of_lists[:1]]


def _compared(study: Study, claim: Claim) -> str:
    rival = method_in_words(RIVALS[claim.against])
    if claim.about == "scores":
        return _scores_compared(study, claim)
    against = f"{claim.value:.0%} of the time, against {claim.rival_value:.0%} for {rival}"
    lists = "its re-ranked lists" if Reranking(**study.model.about.reranking).is_active else "its lists"
    if claim.metric == CONCORDANCE:
        return f"an item that its user liked more stands higher in {lists} than one liked less {against}"
    if claim.metric == "user_auc":
        return f"of the items that one user was shown, {lists} put a clicked one above another {against}"
    if not claim.rival_value:
        return f"{lists} get an {claim.metric} of {figure(claim.value)}, against 0 for {rival}"
    if claim.against == "naive":
        rival = f"those of {rival}"
    verb = "seem" if claim.verdict == "unsure" else "are"
    sentence = f"{lists} {verb} {_change(claim, 'better', 'worse')} than {rival}"
    if claim.source == "log" and not study.log.anonymous:
        return f"{sentence} at finding what users went on to pick"
    return sentence


def _scores_compared(study: Study, claim: Claim) -> str:
    log = study.log
    rival = "a guess from each item's popularity" if claim.against == "popular" else method_in_words("naive")
    if claim.metric == "auc":
        return (
            f"taking all users together, a liked item scores above one that is not liked {claim.value:.0%} of "
            f"the time, against {claim.rival_value:.0%} for {rival}"
        )
    if claim.metric in ("mse", "mae") and log.schema.has_ratings:
        power = 0.5 if claim.metric == "mse" else 1
        own, other = (max(error, 0) ** power for error in (claim.value, claim.rival_value))
        return (
            f"its predicted ratings are typically off by {own:,.2f} {unit_of(log)}, against "
            f"{other:,.2f} for {rival}"
        )
    verb = "seems" if claim.verdict == "unsure" else "is"
    error = f"its error in predicting {log.schema.kind.outcomes} {verb} {_change(claim, 'higher', 'lower')}"
    if log.schema.has_slots and study.model.scorer.knows_slots and claim.against == "naive":
        return f"it allows for the slots, and {error} than that of {rival}"
    return f"{error} than that of {rival}"


def _change(claim: Claim, if_more: str, if_less: str) -> str:
    """As in "12% better"."""
    change = claim.value / claim.rival_value - 1 if claim.rival_value else 0.0
    decimals = 0 if abs(change) >= 0.095 else 1
    return f"{abs(change):.{decimals}%} {if_less if change < 0 else if_more}"


def _trust(study: Study, claims: list[Claim]) -> str:
    """The first clause is about chance, and the second about the rows that the claims rest on."""
    if not claims:
        return f"It was judged on {counted(int(study.held_out['rows']), 'row')} that it had not seen."
    first, *others = (_VERDICTS[claim.verdict] for claim in claims)
    if not others:
        chance = f"That difference is {first}"
    elif first == others[0]:
        chance = f"Each difference is {first}"
    else:
        chance = f"The first difference is {first} and the second is {others[0]}"
    rows = f"{claims[0].rows:,}"
    if claims[-1].rows != claims[0].rows:
        rows = f"{rows} (for the lists, {claims[-1].rows:,})"
    if all(claim.is_fair_test for claim in claims):
        return f"{chance}, going by {rows} {EVIDENCE[claims[0].evidence]}, which is a fair test."
    return (
        f"{chance}, going by {rows} rows of the log that the models had not seen, which may share its biases."
    )


def _step(log: BaseLog, folder: Path | None, plugins: Sequence[str]) -> tuple[str, str]:
    if log.anonymous and log.schema.features:  # there is no list without the results' features
        words = log.provenance.words
        is_file = folder is not None and bool(words) and Path(words[0]).is_file()
        in_python = "study.model.recommend(candidates=results)"
        advice = "Score results by their features." + " This scores those of the log itself." * is_file
        return advice, command("evenhand", *plugins, "score", folder, words[0]) if is_file else in_python
    if log.anonymous:
        advice = (
            "See the best items. To rank each list's own results, fit again and name their features with "
            "--column feature=NAME."
        )
        return advice, command(
            "evenhand", *plugins, "recommend", folder
        ) if folder else "study.model.recommend()"
    user = log.users.ids[int(log.subsample.user[0])]
    if folder is None:
        return "See one user's list.", f"study.model.recommend({user!r})"
    return "See one user's list.", command("evenhand", *plugins, "recommend", folder, "--for", user)
