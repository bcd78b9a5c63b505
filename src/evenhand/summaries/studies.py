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
    size = "There was no simple rival to compare it with."
    if leading:
        size = "; ".join(_compared(study, claim) for claim in leading)
        size = f"{size[0].upper()}{size[1:]}."
    return Summary(finding, size, _trust(study, leading), *step, claims=study.claims)


def _leading_claims(study: Study) -> list[Claim]:
    """One claim about its scores and one about its lists, each against the rival that is hardest to beat."""
    of_scores = [claim for claim in study.claims if claim.about == "scores"]
    hardest = min(of_scores, key=lambda claim: claim.gain.value, default=None)
    of_lists = (
        study.claim("lists", "logged order")
        or study.claim("lists", "popular")
        or study.claim("lists", "naive")
    )
    return [claim for claim in (hardest, of_lists) if claim is not None]


def _compared(study: Study, claim: Claim) -> str:
    rival = method_in_words(RIVALS[claim.against])
    if claim.about == "scores":
        return _scores_compared(study.log, claim, rival)
    against = f"{claim.value:.0%} of the time, against {claim.rival_value:.0%} for {rival}"
    lists = "its re-ranked lists" if Reranking(**study.model.about.reranking).is_active else "its lists"
    if claim.verdict == "unsure" and _is_confounded(study):
        return f"{lists} cannot be set against {rival}, since the log does not show how much the slots matter"
    if claim.metric == CONCORDANCE:
        return f"an item that its user liked more stands higher in {lists} than one liked less {against}"
    if claim.metric == "user_auc":
        return f"of the items that one user was shown, {lists} put a clicked one above another {against}"
    if not claim.rival_value:
        return f"{lists} get an {claim.metric} of {figure(claim.value)}, against 0 for {rival}"
    change = _change(claim, "better", "worse")
    rival = f"those of {rival}" if claim.against == "naive" else rival
    task = (
        " at finding what users went on to pick" if claim.source == "log" and not study.log.anonymous else ""
    )
    return f"{lists} are {change} than {rival}{task}"


def _is_confounded(study: Study) -> bool:
    """Whether figures of lists mix their order with that of the slots, and so have no sign worth giving."""
    return study.curve is not None and not study.curve.identified and study.evidence != "random sample"


def _scores_compared(log: BaseLog, claim: Claim, rival: str) -> str:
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
    outcomes = log.schema.kind.outcomes
    return f"its error in predicting {outcomes} is {_change(claim, 'higher', 'lower')} than that of {rival}"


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
    rows = " and ".join(dict.fromkeys(f"{claim.rows:,}" for claim in claims))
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
