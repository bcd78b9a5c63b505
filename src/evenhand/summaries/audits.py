"""An audit, in plain words."""

import re

from evenhand.biases.auditing import Audit
from evenhand.biases.finding import Finding
from evenhand.errors import counted, joined, listing
from evenhand.summaries.summary import Summary


def of_audit(audit: Audit) -> Summary:
    log, source = audit.log, audit.log.provenance
    found, absent, unknown = (audit.of_status(status) for status in ("found", "absent", "unknown"))
    if found:
        kinds = counted(len(found), "kind")
        finding = f"We found {kinds} of bias in {source.name}: {_names(found)}."
        first = re.split(r"(?<=\.) (?=[A-Z])", found[0].sentence)[0]
        lead = f"The {found[0].bias} bias matters most, and" if len(found) > 1 else "It"
        size = f"{lead} is {found[0].magnitude}: {_run_on(first)}"
    elif unknown and len(unknown) >= len(absent):
        finding = (
            f"We can tell little from {source.name}: {len(unknown)} of our checks need data that it lacks."
        )
        biases = [one.bias for one in unknown]
        first = "position" if log.schema.has_slots and "position" in biases else biases[0]
        size = f"Its bias may be large or small, and {first} bias is the one most worth checking."
    else:
        finding, size = (
            f"We found no bias in {source.name}.",
            f"Any bias of {_names(absent)} is too small to matter.",
        )
    checked = (
        "What we found is too large to be chance"
        if found
        else f"The checks rest on {counted(len(log), 'row')}"
    )
    trust = (
        f"{checked}, but this log cannot show {_names(unknown).replace(' and ', ' or ')} bias."
        if unknown
        else f"{checked}."
    )
    advice = "Train a model. This tries the corrections that suit the log, and says whether they helped."
    if log.anonymous and log.schema.unused and not log.schema.features:
        advice += (
            " Add --column feature=NAME for each of these that is known before a click: "
            f"{listing(log.schema.unused, 8)}."
        )
    if log.schema.has_impressions and not log.subsample.outcome.any():
        return Summary(finding, size, trust)  # there is nothing to learn from
    return Summary(finding, size, trust, advice, source.fit())


def _names(findings: list[Finding]) -> str:
    return joined(one.bias for one in findings)


def _run_on(sentence: str) -> str:
    """To follow a colon, with none of its own."""
    return sentence[0].lower() + sentence[1:].replace(": ", ", since ", 1)
