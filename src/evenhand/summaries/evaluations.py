"""An evaluation, in plain words."""

from evenhand.errors import figure
from evenhand.evaluation.claims import Claim
from evenhand.evaluation.results import Estimate, Evaluation
from evenhand.summaries.summary import Summary
from evenhand.summaries.terms import metric_in_words, rows_in_words

MOST_UNSUPPORTED = 0.05  # of a policy, if its test is to be called fair


def of_evaluation(result: Evaluation) -> Summary:
    source = result.provenance
    best = result.get(result.leading_metric)
    finding = (
        f"On {source.name}, {best.metric} is {figure(best.value)}, which is {metric_in_words(best.metric)}."
    )
    claim = next((claim for claim in result.claims if claim.metric == best.metric), None)
    size = "That figure alone does not say whether it is good, so set it beside a rival's."
    if claim is not None:
        size = _against_rival(claim)
    return Summary(finding, size, *_trust_and_next_step(result, best), claims=result.claims)


def _trust_and_next_step(result: Evaluation, best: Estimate) -> tuple[str, str, str]:
    source = result.provenance
    reach = f"The true figure is likely {figure(best.low)} to {figure(best.high)}"
    if best.held_out is False:
        return (
            f"On these rows it is likely {figure(best.low)} to {figure(best.high)}, but the model was trained on "
            "them, so it will do worse on new ones.",
            "Evaluate newer rows. Until you have some, go by the report of a full fit, which keeps rows back.",
            source.fit(),
        )
    if result.protocol.get("has_judgements"):
        return f"{reach}, going by these judgements, which say nothing of results that nobody judged.", "", ""
    grounds = f"{reach}, going by {rows_in_words(best.source, best.evidence)}"
    if (result.unsupported_share or 0) > MOST_UNSUPPORTED:
        return (
            f"{grounds}, but the log never showed {result.unsupported_share:.0%} of the policy's picks in their slots.",
            "Explore for longer, so that the log shows those too, and then evaluate again.",
            "",
        )
    if best.source == "random sample" or best.evidence == "logged propensities":
        return (
            f"{grounds}, which is a fair test.",
            "See whether a fresh fit of these rows does better.",
            source.fit(),
        )
    return (
        f"{grounds}, so the log's biases may have moved it further.",
        "Random rows that the model has not seen would make it a fair test. This lists the pairs to ask about.",
        source.sample(),
    )


def _against_rival(claim: Claim) -> str:
    rival = "the logged order" if claim.against == "logged order" else "the rival"
    theirs = figure(claim.rival_value)
    if claim.held_out is False:
        return f"{rival.capitalize()} gets {theirs}, but that is no fair comparison."
    if claim.verdict == "unsure":
        return f"{rival.capitalize()} gets {theirs}, and these rows cannot say which is better."
    share = f", by {abs(claim.gain.value / claim.rival_value):.1%}" if claim.rival_value else ""
    if not claim.is_fair_test:  # the log's biases may favour either
        return f"On these rows that is {claim.verdict} than {rival}'s {theirs}{share}."
    return f"That is clearly {claim.verdict} than {rival}'s {theirs}{share}."
